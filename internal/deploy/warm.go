package deploy

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// reach returns the node's agent by the quickest way that is safe.
func (t *target) reach(ctx context.Context, record state.Node) (*hub.Boot, error) {
	// Neither an agent nor a running kernel passes from one holder to the next.
	if record.Holder != state.Nobody && record.Holder != t.Holder {
		return t.m.netboot(ctx, t.node, t.begin)
	}
	if record.HostKey != "" && record.Boot == "" && len(record.NoKexec) == 0 && t.Attempt == 1 && t.node.Arch != arch.Arm {
		host := remote.Host{Addr: t.node.IP, Key: record.HostKey}
		if t.m.shows(ctx, host, record.Deployment) {
			boot, err := t.warmBoot(ctx, host, record.Hardware.BootMAC)
			if err == nil || ctx.Err() != nil {
				return boot, err
			}
			t.note(t.Node, "kexec into the agent did not work: "+err.Error())
		}
	}
	return t.m.reachAgent(ctx, t.node, t.begin)
}

// WarmCommand unpacks the disk's copy of the boot kit in memory, and has its agent start it.
const WarmCommand = "mkdir -p " + system.KitDir + " && mount -t tmpfs kit " + system.KitDir + " && cd " + system.KitDir +
	" && tar -xmf /dev/disk/by-partlabel/" + imaging.KitLabel + " && ./" + initrd.Agent + " kexec"

// warmBoot has the holder's own system start the boot kit by kexec. Such an
// agent has that holder's rights: it is never asked to erase the node.
func (t *target) warmBoot(ctx context.Context, host remote.Host, mac string) (_ *hub.Boot, err error) {
	m := t.m
	t.begin(state.Warmboot, "starting the boot kit from the running system")
	kit, err := os.ReadFile(bootkit.Path(m.Site().KitDir, t.node.Arch, bootkit.ID))
	if err != nil {
		return nil, err
	}
	boot, cmdline := m.Hub.ExpectWarm(t.node)
	defer func() {
		if err != nil {
			m.Hub.End(t.Node)
		}
	}()
	err = within(ctx, m.Site().Timeouts.Agent, "the agent did not call within %s", func(ctx context.Context) error {
		// The token goes by standard input, where no process list shows it.
		input := fmt.Appendf(nil, "%s\n%s BOOTIF=%s", kit, strings.Join(cmdline, " "), mac)
		if _, err := m.Systems.Run(ctx, host, WarmCommand, input); err != nil {
			return err
		}
		return boot.AwaitAgent(ctx)
	})
	if err != nil {
		return nil, err
	}
	return boot, m.DB.UpdateNode(t.Node, func(r *state.Node) { r.Boot = boot.ID })
}
