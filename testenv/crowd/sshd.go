package crowd

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	deployed "github.com/deployer-hpc/deployer/internal/system"
)

type system struct {
	config  deployed.Config
	hostKey ssh.Signer
}

func (c *Crowd) listenSSH() error {
	listener, err := net.Listen("tcp4", ":22")
	if err != nil {
		return err
	}
	c.closers = append(c.closers, listener.Close)
	c.wg.Go(func() {
		for c.ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				go c.serveSSH(conn)
			}
		}
	})
	return nil
}

// serveSSH takes one command. All but the one that asks for the deployment succeed, and do nothing.
func (c *Crowd) serveSSH(conn net.Conn) {
	defer conn.Close()
	s := c.byAddr[conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr()].system.Load()
	if s == nil {
		return
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
		if !slices.ContainsFunc(s.config.AuthorizedKeys, func(known string) bool { return strings.HasPrefix(known, line) }) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(s.hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		session, requests, err := offered.Accept()
		if err != nil {
			return
		}
		if command := <-requests; command != nil {
			_ = command.Reply(true, nil)
			_, _ = io.Copy(io.Discard, session)
			if strings.HasSuffix(string(command.Payload), "cat "+deployed.DeploymentFile) {
				_, _ = io.WriteString(session, s.config.Deployment)
			}
			_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
		}
		_ = session.Close()
	}
}
