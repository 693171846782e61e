// Package simtest runs a simulated site for the length of a test.
package simtest

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/progress"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

// Environment is one that every user of the site can deploy.
const Environment = "tiny"

// Site is a simulated site whose nodes are adopted. Its methods fail the test on any error.
type Site struct {
	*sim.Site
	t *testing.T
}

// Start starts a site with so many nodes and more lines in its site file.
func Start(t *testing.T, nodes int, siteLines string) *Site {
	t.Helper()
	s := &Site{t: t}
	dir, err := os.MkdirTemp("", "site") // t.TempDir can be too long for a socket
	s.Check(err)
	t.Cleanup(func() { s.Check(os.RemoveAll(dir)) })
	s.Site, err = sim.Start(sim.Config{Dir: dir, Nodes: nodes, DiskSize: 1 << 30, SiteLines: siteLines, Log: slog.New(slog.DiscardHandler)})
	s.Check(err)
	t.Cleanup(func() { s.Check(s.Close()) })

	image, err := s.Client.Upload(t.Context(), "recipe", bytes.NewReader(imagetest.System(t)))
	s.Check(err)
	_, err = s.Client.Register(t.Context(), api.Definition{Name: Environment, Image: image.Digest, Shipped: true})
	s.Check(err)
	for _, n := range s.Nodes {
		surveys, err := s.Client.Survey(t.Context(), n.Name())
		s.Check(err)
		_, err = s.Client.Adopt(t.Context(), surveys)
		s.Check(err)
	}
	return s
}

// Check fails the test if there is an error.
func (s *Site) Check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// As returns a client that calls as a user.
func (s *Site) As(user string) *client.Client {
	s.t.Helper()
	token, err := s.Login(s.t.Context(), user)
	s.Check(err)
	login, err := client.ParseLogin(token)
	s.Check(err)
	return login.Client()
}

// Statuses returns the nodes as an admin sees them.
func (s *Site) Statuses() []api.Node {
	s.t.Helper()
	nodes, err := s.Client.Nodes(s.t.Context(), "", "")
	s.Check(err)
	return nodes
}

// Active waits until a reservation has started.
func (s *Site) Active(r api.Reservation, err error) api.Reservation {
	s.t.Helper()
	s.Check(err)
	r, err = s.Client.AwaitStart(s.t.Context(), r, func() {})
	s.Check(err)
	return r
}

// Deploy puts Environment on nodes, and waits until all are ready.
func (s *Site) Deploy(as *client.Client, nodes string) api.Deployment {
	s.t.Helper()
	d, err := as.Deploy(s.t.Context(), api.DeployRequest{Environment: Environment, Nodes: nodes})
	s.Check(err)
	d, err = progress.Follow(s.t.Context(), as, d.ID, time.Time{}, io.Discard)
	if s.Check(err); d.State != api.Done {
		s.t.Fatalf("deployment: %+v", d)
	}
	return d
}

// Eventually waits until something holds.
func (s *Site) Eventually(what string, done func() bool) {
	s.t.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			s.t.Fatalf("gave up waiting until %s; the nodes are %+v", what, s.Statuses())
		}
	}
}
