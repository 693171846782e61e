package server

import (
	"cmp"
	"strings"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/capture"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

func (s *Server) snapshot(c *call, in *body[api.SnapshotRequest]) (out api.Snapshot, _ error) {
	r := in.Body
	nodes, err := s.target(c, r.Node, r.Name)
	if err != nil {
		return out, err
	} else if len(nodes) != 1 {
		return out, fault.Invalid.Errorf("a snapshot is of one node")
	}
	n := nodes[0]
	rights, refusal := s.reservations.Rights(c.user, n)
	if r.Cancel {
		if found, err := s.manager.CancelSnapshot(n, c.user.Name, c.user.Admin); found || err != nil {
			return out, err
		}
		return out, cmp.Or(refusal, fault.Conflict.Errorf("%s: you have asked for no snapshot on its release", n.Name))
	}
	wish := state.Snapshot{Owner: c.user.Name, Admin: c.user.Admin, Name: strings.ToLower(r.Name), Description: deploy.Printable(r.Description), Holder: rights[n].Holder}
	if err := environments.CheckName(wish.Name); err != nil {
		return out, fault.Invalid.Wrap(err)
	}
	for _, pattern := range r.Exclude {
		if pattern, err = capture.CleanPattern(pattern); err != nil {
			return out, fault.Invalid.Wrap(err)
		}
		wish.Exclude = append(wish.Exclude, pattern)
	}
	if out.Held, err = s.manager.RetrySnapshot(n, wish); out.Held || err != nil {
		return out, err
	} else if refusal != nil {
		return out, refusal
	} else if r.OnRelease {
		return out, s.manager.SnapshotOnRelease(n, wish)
	}
	c.park()
	taken, err := s.manager.Snapshot(c, n, wish)
	c.note(n.Name, catalog.Ref(taken.Version))
	return api.Snapshot{Version: new(c.versionView(taken.Version)), Changes: taken.Changes, Sent: taken.Sent, Report: taken.Report}, err
}

func (s *Server) verify(c *call, in *body[api.NodeSet]) ([]api.Verified, error) {
	nodes, err := s.manager.Resolve(in.Body.Nodes)
	if err != nil {
		return nil, err
	}
	rights, err := s.reservations.Rights(c.user, nodes...)
	if err != nil {
		return nil, err
	}
	const listed, atOnce = 10_000, 16 // each holds an index in memory
	slots := make(chan struct{}, atOnce)
	c.park()
	return onEach(nodes, func(n *site.Node) api.Verified {
		slots <- struct{}{}
		defer func() { <-slots }()
		v, all, err := s.manager.Verify(c, n, rights[n].Holder)
		if err != nil {
			return api.Verified{Node: n.Name, Error: deploy.Printable(err.Error())}
		}
		return api.Verified{Node: n.Name, Environment: catalog.Ref(v), Count: len(all), Differences: append(all[:0:0], all[:min(len(all), listed)]...)}
	}), nil
}
