package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// Search says where to look for machines.
type Search struct {
	Network    *site.Network
	Addrs      []netip.Addr // which they may use meanwhile
	SecureBoot bool
	BMCs       []site.BMC    // to switch on. With none, somebody does that by hand.
	Running    bool          // restart machines that are on
	Wait       time.Duration // for the last to arrive
}

// Found is a machine, its BMC, or both. Problem says why one is missing.
type Found struct {
	BMC      netip.AddrPort
	Hardware *agentapi.Hardware
	Firmware string
	Problem  error

	stranger *hub.Stranger
}

// Discover boots unknown machines into the agent, which only looks, and finds out which BMC is whose. It leaves those off.
func (m *Manager) Discover(ctx context.Context, s Search) ([]Found, error) {
	arrived := make(chan *hub.Stranger, len(s.Addrs))
	shut, ok := m.Hub.OpenDoor(hub.Welcome{Network: s.Network, Addrs: s.Addrs, SecureBoot: s.SecureBoot, Arrived: arrived})
	if !ok {
		return nil, fault.Conflict.Errorf("another discovery is running")
	}
	defer shut()
	bmcs := map[netip.AddrPort]BMC{}
	for _, b := range s.BMCs {
		bmcs[b.Addr] = m.BMC(&site.Node{BMC: b})
	}
	failures := forEach(s.BMCs, func(_ int, b site.BMC) error { return m.wake(ctx, bmcs[b.Addr], s.Running) })
	expected := len(s.BMCs) - len(failures)
	if len(s.BMCs) == 0 {
		expected = len(s.Addrs)
	}
	machines := m.meet(ctx, arrived, expected, s.Wait)

	var found []Found
	for _, b := range s.BMCs {
		f := Found{Problem: failures[b]}
		if f.Problem == nil {
			// Also when ctx has ended: what was switched on must not go on to boot whatever its disk holds.
			f, machines = m.pair(context.WithoutCancel(ctx), bmcs[b.Addr], machines)
		}
		f.BMC = b.Addr
		found = append(found, f)
	}
	return append(found, machines...), context.Cause(ctx)
}

func (m *Manager) wake(ctx context.Context, bmc BMC, running bool) error {
	if err := m.awaitPowerOn(ctx, state.Admins); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, m.Site().Timeouts.Power)
	defer cancel()
	if power, err := bmc.Power(ctx); err != nil {
		return err
	} else if power == ipmi.On && !running {
		return errors.New("its machine is on, and may be in use; --restart-running restarts it all the same")
	}
	return bmc.Boot(ctx, ipmi.PXE)
}

// meet returns the machines whose agents have reported, in that order, once there are enough or the time is up.
func (m *Manager) meet(ctx context.Context, arrived <-chan *hub.Stranger, expected int, wait time.Duration) (machines []Found) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	for met := make(chan Found, cap(arrived)); len(machines) < expected; {
		select {
		case <-ctx.Done():
			return machines
		case f := <-met:
			machines = append(machines, f)
		case s := <-arrived:
			wg.Go(func() {
				if s.AwaitAgent(ctx) != nil {
					return
				}
				task := agentapi.Task{Inspect: &agentapi.Inspect{Patience: m.Site().Timeouts.Agent / 10}}
				if report, err := s.Run(ctx, hub.Job{Task: task, Stall: m.Site().Timeouts.Agent}); err == nil && report.Hardware != nil {
					report.Hardware.BootMAC = s.Node.MACs[0].String()
					met <- Found{Hardware: printableHardware(report.Hardware), Firmware: string(s.Firmware), stranger: s}
				}
			})
		}
	}
	return machines
}

// pair switches a BMC's machine off, and sees which agent falls silent. That relies on nothing that a BMC says of its machine.
func (m *Manager) pair(ctx context.Context, bmc BMC, machines []Found) (_ Found, rest []Found) {
	silent := func(among []Found, patience time.Duration) (gone []Found) {
		for f := range forEachAtOnce(among, len(among), func(_ int, f Found) error { return within(ctx, patience, "silent for %s", f.stranger.Ping) }) {
			gone = append(gone, f)
		}
		return gone
	}
	without := func(all, gone []Found) []Found {
		return slices.DeleteFunc(slices.Clone(all), func(f Found) bool { return slices.Contains(gone, f) })
	}
	// One that has died by itself would be taken for this BMC's.
	machines = without(machines, silent(machines, pingTime))
	if err := within(ctx, m.Site().Timeouts.Power, "not off within %s", bmc.Off); err != nil {
		return Found{Problem: err}, machines
	}
	gone := silent(machines, 3*time.Second)
	if len(gone) > 1 {
		gone = silent(gone, pingTime)
	}
	switch len(gone) {
	case 0:
		return Found{Problem: errors.New("its machine did not boot from this network in time; check its cable and its console, and whether it needs --secure-boot")}, machines
	case 1:
		return gone[0], without(machines, gone)
	}
	return Found{Problem: fmt.Errorf("%d machines went off with it; try again", len(gone))}, without(machines, gone)
}
