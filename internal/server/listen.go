package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/deployer-hpc/deployer/api"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/fair"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/pxe"
)

func (s *Server) listenToNodes(authority *pki.Authority, store *images.Store) error {
	servers := map[string]netip.AddrPort{}
	s.Hub = hub.New(s.site, authority, store, servers)
	for _, network := range s.site().Networks {
		addr, err := network.ServerAddr()
		if servers[network.Name] = netip.AddrPortFrom(addr, uint16(network.AgentPort)); err == nil && network.Through == nil {
			err = s.listenOn(network, servers[network.Name])
		}
		if err != nil {
			return fmt.Errorf("network %q: %w", network.Name, err)
		}
	}
	return nil
}

func (s *Server) listenOn(network *site.Network, agents netip.AddrPort) error {
	listener, err := s.Hub.Listen(agents.String())
	if err != nil {
		return err
	}
	s.serveHTTP(listener, s.Hub.Handler(), bulk.ConnContext, maxAgentConnections)
	var relayed []pxe.Relayed
	for _, n := range s.site().Networks {
		if n.Through == network {
			relayed = append(relayed, pxe.Relayed{Subnet: n.Subnet, Gateway: n.Gateway, DNS: n.DNS, Proxy: n.Proxy})
		}
	}
	boot, err := pxe.Listen(pxe.Config{
		Interface: network.Interface, Addr: agents.Addr(), Subnet: network.Subnet, Gateway: network.Gateway, DNS: network.DNS, Proxy: network.Proxy, Relayed: relayed,
		HTTPPort: network.BootPort, Files: os.DirFS(s.site().KitDir), Booter: s.Hub.Booter(network), Log: s.log,
	})
	if err != nil {
		return err
	}
	s.services = append(s.services, boot.Serve)
	return nil
}

func (s *Server) listenToUsers(authority *pki.Authority) error {
	operations, handler := s.apiHandler(), http.NewServeMux()
	page := s.webHandler(operations)
	handler.Handle("/", operations)
	handler.Handle(api.WebPath, page)
	if err := s.listenToBrowsers(page); err != nil {
		return err
	}
	if address := s.site().Remote.Listen; address != "" {
		listener, err := tls.Listen("tcp", address, authority.ServerConfig())
		if err != nil {
			return fmt.Errorf("remote: %w", err)
		}
		s.pin = authority.Pin()
		s.serveHTTP(listener, handler, withConn, maxConnections)
	}
	path := s.site().Socket
	if conn, err := net.Dial("unix", path); err == nil {
		return errors.Join(fmt.Errorf("another server is listening on %s", path), conn.Close())
	}
	if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSocket != 0 {
		_ = os.Remove(path) // left by a server that was killed
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	s.serveHTTP(listener, handler, withConn, maxConnections)
	return os.Chmod(path, 0o666) // each request is checked against its caller
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

func (s *Server) serveHTTP(listener net.Listener, handler http.Handler, connContext func(context.Context, net.Conn) context.Context, perPeer int) {
	s.closers = append(s.closers, listener.Close)
	s.services = append(s.services, func(ctx context.Context) error {
		server := &http.Server{
			Handler:           handler,
			ReadHeaderTimeout: 30 * time.Second,
			IdleTimeout:       2 * time.Minute,
			ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
			BaseContext:       func(net.Listener) context.Context { return ctx },
			ConnContext:       connContext,
			ConnState:         fair.Connections(perPeer, peerOf),
		}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
