package deploy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// So many exchanges of one holder's are under way at a time: thousands would time out waiting for the
// server itself. One that is slow stops counting, so that dead BMCs hold up no others.
const maxBMCCalls, slowBMC = 64, 2 * time.Second

// withBMC runs one exchange with a node's BMC under the site's deadline.
func (m *Manager) withBMC(ctx context.Context, n *site.Node, what string, use func(BMC, context.Context) error) error {
	return m.withBMCFor(ctx, m.workingFor(n), n, what, use)
}

func (m *Manager) withBMCFor(ctx context.Context, holder state.Holder, n *site.Node, what string, use func(BMC, context.Context) error) error {
	free, err := m.bmcCalls.Take(ctx, holder)
	if err != nil {
		return err
	}
	defer free()
	defer time.AfterFunc(slowBMC, free).Stop()
	ctx, cancel := context.WithTimeout(ctx, m.Site().Timeouts.Power)
	defer cancel()
	switch err := use(m.bmcOf(n), ctx); {
	case errors.Is(err, ipmi.ErrAuth): // trying again could lock the account
		return permanentf("%s: %w; check password_file at %s", what, err, n.BMC.Where)
	case errors.Is(err, ipmi.ErrCertificate):
		return permanentf("%s: %w", what, err)
	case err != nil:
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// awaitPowerOn keeps a room's nodes from drawing their starting current together. It comes before the boot device is set, which a BMC soon forgets.
func (m *Manager) awaitPowerOn(ctx context.Context, holder state.Holder) error {
	return m.powerOns.Wait(ctx, holder)
}

func (m *Manager) bootFrom(ctx context.Context, n *site.Node, device ipmi.Device) error {
	if err := m.awaitPowerOn(ctx, m.workingFor(n)); err != nil {
		return err
	}
	return m.bootNow(ctx, n, device)
}

func (m *Manager) bootNow(ctx context.Context, n *site.Node, device ipmi.Device) error {
	return m.withBMC(ctx, n, "power on", func(bmc BMC, ctx context.Context) error { return bmc.Boot(ctx, device) })
}

// PowerState asks a node's BMC whether it is on.
func (m *Manager) PowerState(ctx context.Context, n *site.Node, asker state.Holder) (power ipmi.State, err error) {
	err = m.withBMCFor(ctx, asker, n, n.Name+": power status", func(bmc BMC, ctx context.Context) (err error) {
		power, err = bmc.Power(ctx)
		return err
	})
	return power, err
}

// Watts asks a node's BMC what it draws.
func (m *Manager) Watts(ctx context.Context, n *site.Node, asker state.Holder) (watts float64, err error) {
	err = m.withBMCFor(ctx, asker, n, n.Name+": power draw", func(bmc BMC, ctx context.Context) (err error) {
		watts, err = bmc.Watts(ctx)
		return err
	})
	return watts, err
}

// Power turns a node "on" or "off", or gives it a "cycle". It then boots its disk,
// so only state.Admins may start a node that is not fit for the holder.
func (m *Manager) Power(n *site.Node, action string, holder state.Holder) error {
	do, ok := map[string]func(BMC, context.Context) error{"on": BMC.On, "off": BMC.Off, "cycle": BMC.Cycle}[action]
	if !ok {
		return fault.Invalid.Errorf("unknown power action %q", action)
	}
	return m.exclusively(n, &operation{what: "power " + action, holder: holder}, func() error {
		record := m.DB.Node(n.Name)
		unfit := record.Quarantine != "" || len(record.Adopted) == 0 || record.Holder.Private() && record.Holder != holder
		if unfit && holder != state.Admins && action != "off" {
			return fault.Forbidden.Errorf("its disk may hold another's system, so only an admin can start it; `deployer nodes` says why")
		}
		if action != "off" {
			if err := m.awaitPowerOn(m.ctx, holder); err != nil {
				return err
			}
		}
		// Not the caller's context: a cycle that stopped halfway would leave the node off.
		if err := m.withBMC(m.ctx, n, "power "+action, do); err != nil || action == "on" {
			return err
		}
		return m.endBoot(n)
	})
}

// bmcKey is all that a BMC's client is made from, so that a changed site file gives a new one.
type bmcKey struct {
	node, firmware string
	site.BMC
}

func (m *Manager) bmcOf(n *site.Node) BMC {
	key := bmcKey{n.Name, n.Firmware, n.BMC}
	key.Where = ""
	bmc, ok := m.bmcs.Load(key)
	if !ok {
		bmc, _ = m.bmcs.LoadOrStore(key, m.BMC(n))
	}
	return bmc.(BMC)
}
