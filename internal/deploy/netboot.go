package deploy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// pingTime is how long a waiting agent gets to answer before the node is restarted instead.
const pingTime = 10 * time.Second

// stepFunc hears that a node has begun a step.
type stepFunc func(step state.Step, message string)

// reachAgent returns the node's agent, restarting the node if it runs none.
func (m *Manager) reachAgent(ctx context.Context, n *site.Node, begin stepFunc) (*hub.Boot, error) {
	if boot := m.Hub.Current(n.Name); boot != nil && within(ctx, pingTime, "silent for %s", boot.Ping) == nil {
		return boot, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return m.netboot(ctx, n, begin)
}

// netboot restarts a node into the agent. It succeeds only if the BMC reported
// the node off, and this boot's DHCP request and boot kit download were seen.
func (m *Manager) netboot(ctx context.Context, n *site.Node, begin stepFunc) (_ *hub.Boot, err error) {
	begin(state.Power, "restarting through the BMC")
	if err := m.endBoot(n); err != nil {
		return nil, err
	}
	if err := m.withBMC(ctx, n, "power off", BMC.Off); err != nil {
		return nil, err
	}
	if err := m.awaitPowerOn(ctx, m.workingFor(n)); err != nil {
		return nil, err
	}
	boot := m.Hub.Expect(n.Name)
	defer func() {
		if errors.Is(err, hub.ErrTokenStolen) {
			m.Log.Error("boot token claimed twice", "node", n.Name)
			err = permanent{err}
		}
		if err != nil {
			m.Hub.End(n.Name)
		}
	}()
	if err := m.watchingConsole(ctx, n, func(ctx context.Context) error { return m.awaitAgent(ctx, n, boot, begin) }); err != nil {
		return nil, err
	}
	return boot, m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Boot = boot.ID })
}

func (m *Manager) awaitAgent(ctx context.Context, n *site.Node, boot *hub.Boot, begin stepFunc) error {
	if err := m.bootNow(ctx, n, ipmi.PXE); err != nil {
		return err
	}

	begin(state.Firmware, "powered on; waiting for its network boot")
	if err := within(ctx, m.Site().Timeouts.Firmware, "no DHCP request within %s of power on", boot.AwaitDHCP); err != nil {
		return fmt.Errorf("firmware: %w; check its console, its cable, and that it boots from %s", err, n.MACs[0])
	}
	begin(state.Netboot, "loading the boot kit")
	if err := within(ctx, m.Site().Timeouts.Agent, "the boot kit was not downloaded within %s", boot.AwaitKit); err != nil {
		return fmt.Errorf("netboot: %w; check that UDP port 69 and TCP port %d are open on the server", err, n.Network.BootPort)
	}
	if err := within(ctx, m.Site().Timeouts.Agent, "the agent did not call within %s", boot.AwaitAgent); err != nil {
		return fmt.Errorf("netboot: %w; check its console, and that TCP port %d is open on the server", err, n.Network.AgentPort)
	}
	return nil
}

// planNode asks the agent what the node holds, and returns the node's updated record and what becomes of its disks.
func (m *Manager) planNode(ctx context.Context, n *site.Node, boot *hub.Boot) (record state.Node, plan DiskPlan, err error) {
	record = m.DB.Node(n.Name)
	task := agentapi.Task{Inspect: &agentapi.Inspect{Known: record.Adopted, Patience: m.Site().Timeouts.Agent / 10}}
	report, err := boot.Run(ctx, hub.Job{Task: task, Stall: m.Site().Timeouts.Agent})
	if err == nil && report.Hardware == nil {
		err = errors.New("the agent reported no hardware")
	}
	if err != nil {
		return record, plan, fmt.Errorf("inspect: %w", err)
	}
	// A switch announces itself only twice a minute, which a quick boot may miss.
	if h := printableHardware(report.Hardware); h.Switch == "" && record.Hardware != nil {
		h.Switch, h.Port = record.Hardware.Switch, record.Hardware.Port
	}
	record.Hardware = report.Hardware
	if err := m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Hardware = report.Hardware }); err != nil {
		return record, plan, err
	}
	if plan, err = planDisks(record.Hardware.Disks, n.Disks); err != nil {
		err = permanentf("inspect: %w", err)
	}
	return record, plan, err
}

// printableHardware cleans, in place, the texts that become properties.
func printableHardware(h *agentapi.Hardware) *agentapi.Hardware {
	h.CPUModel, h.Switch, h.Port = Printable(h.CPUModel), Printable(h.Switch), Printable(h.Port)
	for i, gpu := range h.GPUs {
		h.GPUs[i] = Printable(gpu)
	}
	return h
}
