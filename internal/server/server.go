// Package server is `deployer serve`: it joins the parts, and serves the API.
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

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
	"github.com/deployer-hpc/deployer/pxe"
)

// Options configures a server.
type Options struct {
	Site *site.Site
	Log  *slog.Logger
	// BMC and Systems replace IPMI and SSH where there is no hardware.
	BMC     func(*site.Node) deploy.BMC
	Systems deploy.Systems
}

// Server holds a site's state and listeners.
type Server struct {
	// Hub is where nodes that have no firmware can ask what to boot.
	Hub *hub.Hub

	site     *site.Site
	log      *slog.Logger
	db       *state.DB
	catalog  catalog.Catalog
	users    *identity.Directory
	manager  *deploy.Manager
	services []func(context.Context) error
	closers  []func() error
}

// Open loads the state and binds every port, so that all that can be wrong is known before any node is touched.
func Open(o Options) (_ *Server, err error) {
	s := &Server{site: o.Site, log: o.Log, users: &identity.Directory{Admins: o.Site.Admins, AdminGroup: o.Site.AdminGroup}}
	defer func() {
		if err != nil {
			_ = s.close()
		}
	}()
	if err := s.lockState(); err != nil {
		return nil, err
	}
	if s.db, err = state.Open(s.statePath("state.db")); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.db.Close)
	store, err := images.OpenStore(s.statePath("store"))
	if err != nil {
		return nil, err
	}
	s.catalog = catalog.Catalog{DB: s.db, Store: store}

	tlsKey, err := pki.LoadKey(s.statePath("tls_key"))
	if err != nil {
		return nil, err
	}
	authority, err := pki.NewAuthority(tlsKey)
	if err != nil {
		return nil, err
	}
	if o.Systems == nil {
		sshKey, err := pki.LoadKey(s.statePath("ssh_key"))
		if err != nil {
			return nil, err
		}
		o.Systems = remote.SSH{Key: sshKey}
	}
	if o.BMC == nil {
		o.BMC = ipmiBMC
	}

	s.Hub = hub.New(o.Site, authority, store)
	for _, network := range o.Site.Networks {
		if err := s.listenToNodes(network, authority.ServerConfig()); err != nil {
			return nil, fmt.Errorf("network %q: %w", network.Name, err)
		}
	}
	if err := s.listenToUsers(); err != nil {
		return nil, err
	}
	s.manager, err = deploy.Start(deploy.Config{Site: o.Site, DB: s.db, Store: store, Hub: s.Hub, BMC: o.BMC, Systems: o.Systems, Log: o.Log})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Serve runs until ctx ends, and closes the server. Unfinished work resumes at the next start.
func (s *Server) Serve(ctx context.Context) error {
	s.log.Info("serving", "socket", s.site.Socket, "nodes", len(s.site.Nodes))
	g, ctx := errgroup.WithContext(ctx)
	for _, serve := range s.services {
		g.Go(func() error { return serve(ctx) })
	}
	<-ctx.Done()
	s.manager.Close()
	return errors.Join(g.Wait(), s.close())
}

func (s *Server) close() error {
	var errs []error
	for i := len(s.closers) - 1; i >= 0; i-- {
		if err := s.closers[i](); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func ipmiBMC(n *site.Node) deploy.BMC {
	return ipmi.New(ipmi.Config{
		Addr: n.BMC.Addr, Username: n.BMC.Username, Password: n.BMC.Password,
		CipherSuite: n.BMC.CipherSuite, LegacyBoot: n.Firmware == "bios",
	})
}

func (s *Server) statePath(name string) string { return filepath.Join(s.site.StateDir, name) }

func (s *Server) lockState() error {
	if err := os.MkdirAll(s.site.StateDir, 0o700); err != nil {
		return err
	}
	dir, err := os.Open(s.site.StateDir)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, dir.Close)
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another server is using %s", s.site.StateDir)
	}
	return nil
}

func (s *Server) listenToNodes(network *site.Network, config *tls.Config) error {
	addr, err := ownAddress(network)
	if err != nil {
		return err
	}
	agents := netip.AddrPortFrom(addr, uint16(network.AgentPort))
	listener, err := tls.Listen("tcp", agents.String(), config)
	if err != nil {
		return err
	}
	s.serveHTTP(listener, s.Hub.Handler())
	boot, err := pxe.Listen(pxe.Config{
		Interface: network.Interface, Addr: addr, Subnet: network.Subnet, Gateway: network.Gateway, DNS: network.DNS,
		HTTPPort: network.BootPort, Files: os.DirFS(s.site.KitDir), Booter: s.Hub.Booter(network, agents), Log: s.log,
	})
	if err != nil {
		return err
	}
	s.services = append(s.services, boot.Serve)
	return nil
}

// ownAddress returns the server's address on a network.
func ownAddress(network *site.Network) (netip.Addr, error) {
	iface, err := net.InterfaceByName(network.Interface)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("this machine has no interface %q; `ip link` lists them", network.Interface)
	}
	addrs, err := iface.Addrs()
	if err != nil {
		return netip.Addr{}, err
	}
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil && network.Subnet.Contains(p.Addr()) {
			return p.Addr(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("interface %s has no address in %s; give it one, or correct the subnet", iface.Name, network.Subnet)
}

func (s *Server) listenToUsers() error {
	path := s.site.Socket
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
	s.serveHTTP(listener, s.apiHandler())
	return os.Chmod(path, 0o666) // each request is checked against its caller
}

type connKey struct{}

func (s *Server) serveHTTP(listener net.Listener, handler http.Handler) {
	s.closers = append(s.closers, listener.Close)
	s.services = append(s.services, func(ctx context.Context) error {
		server := &http.Server{
			Handler:           handler,
			ReadHeaderTimeout: 30 * time.Second,
			IdleTimeout:       2 * time.Minute,
			ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
			BaseContext:       func(net.Listener) context.Context { return ctx },
			ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
