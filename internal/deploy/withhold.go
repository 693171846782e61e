package deploy

import (
	"errors"
	"sync"

	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Seize takes nodes from whoever has them: it stops what they are doing, and cuts
// the power of those that hold someone's system, unless a snapshot is to be taken of it. Clean must follow.
func (m *Manager) Seize(nodes []*site.Node, reason string) error {
	errs := make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, n := range nodes {
		m.mu.Lock()
		cleaning := m.cleaning[n.Name] != nil
		m.mu.Unlock()
		if cleaning { // then it is nobody's already, and may be busy for hours
			continue
		}
		wg.Go(func() {
			if errs[i] = m.preempt(n, errors.New(reason)); errs[i] != nil {
				return
			}
			defer m.release(n)
			var used bool
			errs[i] = m.DB.UpdateNode(n.Name, func(r *state.Node) {
				if used = r.Holder.Private(); r.OwesSnapshot() {
					used = r.Quarantine != "" // which puts the snapshot off
				} else if used {
					r.Deployment, r.HostKey = 0, ""
				}
			})
			if used {
				// If this fails, so will the cleaning, which then says why.
				_ = errors.Join(m.endBoot(n), m.withBMC(m.ctx, n, "power off", BMC.Off))
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Drain withholds a node from new reservations. An empty reason ends that, and any quarantine.
func (m *Manager) Drain(n *site.Node, reason string) error {
	err := m.DB.UpdateNode(n.Name, func(r *state.Node) {
		if r.Drained = Printable(reason); reason == "" {
			r.Quarantine = ""
		}
	})
	m.startCleaning(n)
	m.Settled.Broadcast()
	return err
}

// Quarantine keeps nodes from all use, and from cleaning, until an admin has looked.
func (m *Manager) Quarantine(nodes []*site.Node, reason string) error {
	for _, n := range nodes {
		var running bool
		if err := m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Quarantine, running = Printable(reason), r.OwesSnapshot() }); err != nil {
			return err
		}
		if running { // Seize left it on
			_ = m.withBMC(m.ctx, n, "power off", BMC.Off)
		}
	}
	return m.DB.Audit(state.Action{What: "quarantined", Nodes: nodeset.Fold(Names(nodes)), Detail: Printable(reason)})
}
