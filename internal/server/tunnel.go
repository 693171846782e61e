package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/deploy"
)

// tunnel joins the caller to a node's sshd, so that clients need no route to the
// nodes. The session stays encrypted end to end, and is cut when the reservation ends.
func (s *Server) tunnel(c *call, in *struct {
	Node string `path:"node"`
	Key  string `query:"key" doc:"A public key to let in as root."`
}) (func(huma.Context), error) {
	n, err := s.node(in.Node)
	if err != nil {
		return nil, err
	}
	c.note(n.Name, "")
	rights, err := s.reservations.Rights(c.user, n)
	if err != nil {
		return nil, err
	}
	sshd, hostKey, err := s.manager.DialSSH(c, n, deploy.Login{Holder: rights[n].Holder, Key: in.Key})
	if err != nil {
		return nil, err
	}
	return func(ctx huma.Context) {
		defer sshd.Close()
		defer context.AfterFunc(rights[n], func() { _ = sshd.Close() })()
		_, w := humago.Unwrap(ctx)
		caller, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer caller.Close()
		_, _ = fmt.Fprintf(caller, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ssh\r\n%s: %s\r\n\r\n", api.HostKeyHeader, hostKey)
		splice(c, caller, buffered, sshd)
	}, nil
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
