package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Survey starts the agent on a node and says what adopting it would do to its disks. It writes nothing.
func (m *Manager) Survey(ctx context.Context, n *site.Node) (plan DiskPlan, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err = m.exclusively(n, &operation{state: Inspecting, what: "an inspection", cancel: cancel}, func() error {
		return m.retry(ctx, func(int) error {
			boot, err := m.reachAgent(ctx, n, func(state.Step, string) {})
			if err != nil {
				return err
			}
			_, plan, err = m.planNode(ctx, n, boot)
			return err
		}, func(error) bool { return true })
	})
	return plan, err
}

// Adopt allows writing to a node, and lifts its quarantine. written are the IDs of
// the disks that the admin agreed to lose, which must be those of the last Survey.
func (m *Manager) Adopt(n *site.Node, written []string) error {
	return m.exclusively(n, &operation{what: "its adoption"}, func() error {
		record := m.DB.Node(n.Name)
		if record.Hardware == nil {
			return fault.Conflict.Errorf("its disks have not been inspected")
		}
		plan, err := planDisks(record.Hardware.Disks, n.Disks)
		if err != nil {
			return fault.Conflict.Wrap(err)
		}
		if _, planned := plan.IDs(); !slices.Equal(planned, slices.Sorted(slices.Values(written))) {
			return fault.Conflict.Errorf("its disks are no longer those that were listed; run `deployer nodes adopt` again")
		}
		if err := m.adopt(n, plan); err != nil {
			return err
		}
		m.startCleaning(n)
		return nil
	})
}

func (m *Manager) adopt(n *site.Node, plan DiskPlan) error {
	return m.DB.UpdateNode(n.Name, func(r *state.Node) {
		for _, d := range plan.Written() {
			// That data must be erased before a user can have the node.
			if len(d.Contents) > 0 && !slices.Contains(r.Writable, d.ID()) && !r.Holder.Private() {
				r.Holder = state.Admins
			}
		}
		r.Adopted, r.Writable = plan.IDs()
		r.Quarantine, r.Problem = "", ""
	})
}

// checkAdopted is the gate before any write to a node. With mayAdopt, it adopts one whose disks are blank.
func (m *Manager) checkAdopted(n *site.Node, record state.Node, plan DiskPlan, mayAdopt bool) error {
	all, _ := plan.IDs()
	if len(record.Adopted) > 0 && !slices.Equal(all, record.Adopted) {
		reason := fmt.Sprintf("its disks have changed since it was adopted, from [%s] to [%s]; if that is right, run `deployer nodes adopt -n %s`",
			strings.Join(record.Adopted, "; "), strings.Join(all, "; "), n.Name)
		if err := m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Quarantine = reason }); err != nil {
			return err
		}
		return quarantined(reason)
	}
	// A disk that was kept at adoption is as good as new: the site file alone cannot give up its data.
	fresh := false
	for _, d := range plan.Written() {
		if slices.Contains(record.Writable, d.ID()) {
			continue
		}
		if len(d.Contents) > 0 {
			return permanentf("disk %s holds data (%s) and was never adopted; nothing was written; run `deployer nodes adopt -n %s` to give it up",
				d, strings.Join(d.Contents, "; "), n.Name)
		}
		if !mayAdopt {
			return permanentf("disk %s was never adopted; an admin must run `deployer nodes adopt -n %s`", d, n.Name)
		}
		fresh = true
	}
	if fresh {
		return m.adopt(n, plan)
	}
	return nil
}

func quarantined(reason string) error {
	return permanentf("quarantined: %s", reason)
}
