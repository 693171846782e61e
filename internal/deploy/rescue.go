package deploy

import (
	"context"
	"errors"
	"fmt"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Rescue restarts a holder's node into the boot kit, and lets keys log in there. It writes nothing to the disk.
func (m *Manager) Rescue(n *site.Node, holder state.Holder, keys []string) error {
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	return m.interruptibly(m.ctx, n, "a rescue boot", holder, func(ctx context.Context) error {
		// A node that is somebody's is erased after them, whatever they do to its disk from here.
		if record := m.DB.Node(n.Name); !record.Holder.Private() || holder != state.Admins && (record.Holder != holder || record.Quarantine != "") {
			return fault.Conflict.Errorf("it has nothing of yours to rescue")
		}
		return m.retry(ctx, func(int) error {
			boot, err := m.netboot(ctx, n, func(state.Step, string) {})
			if err != nil {
				return err
			}
			report, err := boot.Run(ctx, hub.Job{Task: agentapi.Task{Rescue: &agentapi.Rescue{Keys: keys}}, Stall: m.Site().Timeouts.Stall})
			// An agent in which a user has root is given no further task.
			if err := errors.Join(err, m.endBoot(n)); err != nil {
				return fmt.Errorf("rescue: %w", err)
			}
			hostKey, err := cleanHostKey(report.HostKey)
			if err != nil {
				return err
			}
			return m.DB.UpdateNode(n.Name, func(r *state.Node) { r.RescueKey = hostKey })
		}, func(error) bool { return true })
	})
}
