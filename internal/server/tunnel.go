package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/deploy"
)

// tunnel joins the caller to a node's sshd, so that clients need no route to the
// nodes. The session stays encrypted end to end, and is cut when the reservation ends.
func (s *Server) tunnel(c *call, in *struct {
	ByNode
	Key string `query:"key" doc:"A public key to let in as root."`
}) (func(huma.Context), error) {
	n, right, err := s.heldNode(c, in.Node)
	if err != nil {
		return nil, err
	}
	c.note(n.Name, "")
	c.park()
	sshd, hostKey, err := s.manager.DialSSH(c, n, deploy.Login{Holder: right.Holder, Key: in.Key})
	if err != nil {
		return nil, err
	}
	return func(ctx huma.Context) {
		defer sshd.Close()
		defer context.AfterFunc(right, func() { _ = sshd.Close() })()
		caller, buffered, err := upgrade(ctx, "ssh", api.HostKeyHeader+": "+hostKey+"\r\n")
		if err != nil {
			return
		}
		defer caller.Close()
		splice(c, caller, buffered, sshd)
	}, nil
}

// upgrade takes over a request's connection. headers are whole lines.
func upgrade(ctx huma.Context, protocol, headers string) (net.Conn, io.Reader, error) {
	_, w := humago.Unwrap(ctx)
	caller, buffered, err := http.NewResponseController(w).Hijack()
	if err == nil {
		fmt.Fprintf(caller, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s\r\n", protocol, headers)
	}
	return caller, buffered, err
}

// splice copies both ways until either side, or ctx, ends.
func splice(ctx context.Context, toCaller io.Writer, fromCaller io.Reader, node net.Conn) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	pipe := func(dst io.Writer, src io.Reader) {
		_, _ = io.Copy(dst, src)
		done()
	}
	go pipe(node, fromCaller)
	go pipe(toCaller, node)
	<-ctx.Done()
}
