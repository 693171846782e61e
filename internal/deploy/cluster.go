package deploy

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// member is a node that is ready and still runs the deployment's system.
type member struct {
	state.Target
	node *site.Node
	peer system.Peer
}

func (m *member) host() remote.Host { return remote.Host{Addr: m.peer.Addr, Key: m.peer.HostKey} }

func (r *run) members() []*member {
	targets, err := r.m.DB.Targets(r.ID)
	r.logFailure(err)
	var members []*member
	for _, t := range targets {
		n, known := r.m.Site().Node(t.Node)
		if record := r.m.DB.Node(t.Node); known && t.Step == state.Ready && record.Deployment == r.ID {
			members = append(members, &member{t, n, system.Peer{
				Name: n.Name, Domain: n.Network.Domain, Addr: n.IP, Others: links(n, r.Settings)[1:], Cores: record.Hardware.Cores, HostKey: record.HostKey,
			}})
		}
	}
	return members
}

// conclude makes the ready nodes into a cluster. Any that fails at this is left out of it.
func (r *run) conclude(ctx context.Context) {
	members := r.members()
	drop := func(failures map[*member]error) (dropped bool) {
		if ctx.Err() != nil {
			return false
		}
		for m, err := range failures {
			r.ready.Add(-1)
			r.logFailure(r.m.DB.UpdateNode(m.Node, func(n *state.Node) {
				if n.Deployment == r.ID { // it may have been seized meanwhile
					n.Problem = Printable(err.Error())
				}
			}))
			r.record(&m.Target, state.Failed, err.Error())
		}
		members = slices.DeleteFunc(members, func(m *member) bool { return failures[m] != nil })
		return len(failures) > 0
	}
	drop(r.probeMTU(ctx, members))
	for again := true; again; {
		again = drop(r.introduce(ctx, members))
	}
}

// forEach works on several systems at a time, and returns those that failed.
func forEach[T comparable](members []T, work func(i int, m T) error) map[T]error {
	return forEachAtOnce(members, 128, work)
}

func forEachAtOnce[T comparable](members []T, limit int, work func(i int, m T) error) map[T]error {
	var (
		g        errgroup.Group
		mu       sync.Mutex
		failures = map[T]error{}
	)
	g.SetLimit(limit)
	for i, m := range members {
		g.Go(func() error {
			if err := work(i, m); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[m] = err
			}
			return nil
		})
	}
	_ = g.Wait()
	return failures
}

func (m *Manager) runOn(ctx context.Context, host remote.Host, command string, stdin []byte) (out []byte, err error) {
	err = within(ctx, time.Minute, "no answer over SSH within %s", func(ctx context.Context) error {
		out, err = m.Systems.Run(ctx, host, command, stdin)
		return err
	})
	return out, err
}
