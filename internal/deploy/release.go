package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// SnapshotOnRelease has the node's next cleaning begin with a snapshot.
func (m *Manager) SnapshotOnRelease(n *site.Node, wish state.Snapshot) error {
	return m.exclusively(n, &operation{what: "a snapshot"}, func() error {
		record, err := m.systemOf(n, wish.Holder)
		if err != nil {
			return err
		}
		if old := record.Snapshot; record.OwesSnapshot() && old.Owner != wish.Owner {
			return fault.Conflict.Errorf("%s has asked for its snapshot already", old.Owner)
		}
		wish.Holder = record.Holder
		return m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Snapshot = &wish })
	})
}

// CancelSnapshot gives up the user's snapshot on release, and tells whether there was one. It ends a hold.
func (m *Manager) CancelSnapshot(n *site.Node, user string, admin bool) (found bool, err error) {
	defer m.Settled.Broadcast()
	err = m.DB.UpdateNode(n.Name, func(r *state.Node) {
		if found = r.Snapshot != nil && (admin || r.Snapshot.Owner == user); found {
			r.Snapshot = nil
		}
	})
	return found, err
}

// RetrySnapshot tells whether the node is held for a snapshot of the same owner's. If so, wish is tried in its place.
func (m *Manager) RetrySnapshot(n *site.Node, wish state.Snapshot) (held bool, err error) {
	defer m.Settled.Broadcast()
	err = m.DB.UpdateNode(n.Name, func(r *state.Node) {
		old := r.Snapshot
		if held = r.OwesSnapshot() && old.Failed && old.Owner == wish.Owner && time.Now().Before(old.HeldUntil); held {
			wish.Holder, wish.HeldUntil, r.Snapshot = old.Holder, old.HeldUntil, &wish
		}
	})
	return held, err
}

// snapshotIfOwed returns when the snapshot is taken or given up, or the node has been held for as long as the site allows.
func (c *cleaning) snapshotIfOwed() error {
	m, n := c.m, c.node
	for {
		changed := m.Settled.Next()
		record := m.DB.Node(n.Name)
		if record.Snapshot == nil {
			return nil
		}
		var err error
		wish := *record.Snapshot
		switch {
		case !record.OwesSnapshot():
			err = m.DB.Audit(state.Action{User: wish.Owner, What: "snapshot failed", Nodes: n.Name, Detail: "a deployment had overwritten its system, and did not finish"})
			fallthrough
		case wish.Failed && !time.Now().Before(wish.HeldUntil):
			return errors.Join(err, m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Snapshot = nil }))
		case wish.Failed:
			c.update(func(p *CleanProgress) {
				p.Step, p.Until = "held, since a snapshot failed", wish.HeldUntil.Add(m.CleanTime(record))
			})
			select {
			case <-changed:
			case <-time.After(time.Until(wish.HeldUntil)):
			case <-m.ctx.Done():
				return context.Cause(m.ctx)
			}
		default:
			if err := c.trySnapshot(record, wish); err != nil {
				return err
			}
		}
		c.started = time.Now() // none of this says how long a cleaning takes
	}
}

// trySnapshot leaves the node off, and the outcome in its record and in the audit log.
func (c *cleaning) trySnapshot(record state.Node, wish state.Snapshot) error {
	m, n := c.m, c.node
	if err := m.preempt(n, errors.New("the node is being cleaned")); err != nil {
		return err
	}
	defer m.release(n)
	c.begin("snapshot", "")
	var taken Taken
	failure := within(m.ctx, m.Site().Timeouts.Snapshot, "it was not done within the site's limit of %s", func(ctx context.Context) (err error) {
		if host := (remote.Host{Addr: n.IP, Key: record.HostKey}); !m.shows(ctx, host, record.Deployment) {
			if err = errors.Join(m.endBoot(n), m.bootFrom(ctx, n, ipmi.Disk)); err == nil {
				err = m.awaitLogin(ctx, n, m.Site().Timeouts.Boot, func(ctx context.Context) error { return m.checkSystem(ctx, host, record.Deployment) })
			}
		}
		if err == nil {
			taken, err = m.snapshot(ctx, n, wish)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
	if m.ctx.Err() != nil {
		return context.Cause(m.ctx)
	}
	_ = m.withBMC(m.ctx, n, "power off", BMC.Off) // if this fails, so will the erase, which then says why

	action := state.Action{User: wish.Owner, What: "snapshot", Nodes: n.Name, Detail: catalog.Ref(taken.Version)}
	if torn := taken.Report.Torn; len(torn) > 0 {
		action.Detail += Printable("; torn: " + strings.Join(torn, " "))
	}
	if failure != nil {
		wish.Failed, wish.HeldUntil = true, cmp.Or(wish.HeldUntil, time.Now().Add(m.Site().Cleaning.Hold))
		action.What = "snapshot failed"
		action.Detail = Printable(fmt.Sprintf("until %s, `deployer snapshot %s --name %s` tries again: %v", wish.HeldUntil.Format(time.DateTime), n.Name, wish.Name, failure))
	}
	return errors.Join(m.DB.Audit(action), m.DB.UpdateNode(n.Name, func(r *state.Node) {
		if failure == nil || r.Snapshot == nil {
			r.Snapshot = nil
		} else {
			r.Snapshot = &wish
		}
	}))
}
