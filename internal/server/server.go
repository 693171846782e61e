// Package server is `deployer serve`: it joins the parts, and serves the API.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/backup"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/reservation"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Options configures a server.
type Options struct {
	Site *site.Site
	Log  *slog.Logger
	// BMC and Systems replace IPMI and SSH where there is no hardware.
	BMC     func(*site.Node) deploy.BMC
	Systems deploy.Systems
	// Converter is a command that runs images.Convert. Without one, uploads are converted in this process.
	Converter []string
}

// Server holds a site's state and listeners.
type Server struct {
	// Hub is where nodes that have no firmware can ask what to boot.
	Hub *hub.Hub
	// API describes every operation.
	API *huma.OpenAPI

	current      atomic.Pointer[site.Site]
	metrics      metrics
	passes       passes
	rations      rations
	log          *slog.Logger
	db           *state.DB
	catalog      *catalog.Catalog
	users        atomic.Pointer[identity.Directory]
	manager      *deploy.Manager
	reservations *reservation.Service
	pin          string
	services     []func(context.Context) error
	closers      []func() error
}

// Open loads the state and binds every port, so that all that can be wrong is known before any node is touched.
func Open(o Options) (_ *Server, err error) {
	s := &Server{log: o.Log, catalog: &catalog.Catalog{}}
	s.rations.open.Each, s.rations.working.Each, s.rations.streams.Each = maxConnections, maxWorking, maxStreams
	s.rations.downloads.Each = maxWorking
	s.catalog.Turns.Each = 1
	s.passes.byHash = map[string]pass{}
	s.setSite(o.Site)
	s.metrics = s.newMetrics()
	defer func() {
		if err != nil {
			_ = s.close()
		}
	}()
	if err := s.lockState(); err != nil {
		return nil, err
	}
	if err := images.CheckFormat(s.statePath(backup.Store)); err != nil { // before the database is migrated
		return nil, err
	}
	if s.db, err = state.Open(s.statePath(backup.Database)); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.db.Close)
	store, err := images.OpenStore(s.statePath(backup.Store))
	if err != nil {
		return nil, err
	}
	store.Converter = o.Converter
	s.catalog.DB, s.catalog.Store = s.db, store
	s.services = append(s.services, s.collectRegularly)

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
		o.BMC = func(n *site.Node) deploy.BMC { return o.Site.BMCOf(n) }
	}

	if err := s.listenToNodes(authority, store); err != nil {
		return nil, err
	}
	if err := s.listenToUsers(authority); err != nil {
		return nil, err
	}
	s.manager, err = deploy.Start(deploy.Config{
		Site: s.site, DB: s.db, Store: store, Catalog: s.catalog, Hub: s.Hub, BMC: o.BMC, Systems: o.Systems, Log: o.Log,
		SiteEnvironment: s.siteEnvironment,
	})
	if err != nil {
		return nil, err
	}
	if s.reservations, err = reservation.Start(s.manager); err != nil {
		s.manager.Close()
		return nil, err
	}
	return s, nil
}

// Serve runs until ctx ends, and closes the server. Unfinished work resumes at the next start.
func (s *Server) Serve(ctx context.Context) error {
	s.log.Info("serving", "socket", s.site().Socket, "nodes", len(s.site().Nodes))
	g, ctx := errgroup.WithContext(ctx)
	for _, serve := range s.services {
		g.Go(func() error { return serve(ctx) })
	}
	<-ctx.Done()
	s.manager.Close()
	s.reservations.Close()
	return errors.Join(g.Wait(), s.close())
}

func (s *Server) close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		if err := closer(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (s *Server) statePath(name string) string { return filepath.Join(s.site().StateDir, name) }

func (s *Server) lockState() error {
	// The inner one too, or root's `deployer doctor` might make it its own.
	if err := os.MkdirAll(s.statePath(site.PinsDir), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(s.site().StateDir)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, dir.Close)
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another server is using %s", s.site().StateDir)
	}
	return nil
}
