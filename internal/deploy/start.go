package deploy

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// start boots the written system by kexec, or else through firmware.
func (t *target) start(ctx context.Context, boot *hub.Boot, hostKey string, cold bool) error {
	if cold {
		return t.bootDisk(ctx, hostKey)
	}
	t.begin(state.Kexec, "starting kernel "+t.image.System.KernelVersion)
	_, err := boot.Run(ctx, hub.Job{Task: agentapi.Task{Kexec: &agentapi.Kexec{}}, Stall: t.m.Site().Timeouts.Stall})
	if err := t.m.endBoot(t.node); err != nil {
		return err
	}
	if err == nil {
		err = t.awaitSystem(ctx, hostKey, t.m.Site().Timeouts.Kexec)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	t.note(t.Node, "kexec did not work: "+err.Error())
	if err := t.bootDisk(ctx, hostKey); err != nil {
		return err
	}
	return t.m.DB.UpdateNode(t.Node, func(r *state.Node) { r.NoKexec = append(slices.Clip(r.NoKexec), t.image.System.KernelVersion) })
}

func (t *target) bootDisk(ctx context.Context, hostKey string) error {
	t.begin(state.Reboot, "booting the disk through firmware")
	if err := t.m.endBoot(t.node); err != nil {
		return err
	}
	if err := t.m.bootFrom(ctx, t.node, ipmi.Disk); err != nil {
		return err
	}
	if err := t.awaitSystem(ctx, hostKey, t.m.Site().Timeouts.Boot); err != nil {
		return permanentf("boot: the system was written, but %w; check the environment's kernel and its parameters", err)
	}
	return nil
}

// awaitSystem waits until root logs in and the system shows this deployment's ID.
func (t *target) awaitSystem(ctx context.Context, hostKey string, limit time.Duration) error {
	return t.m.awaitLogin(ctx, t.node, limit, func(ctx context.Context) error {
		return t.m.checkSystem(ctx, remote.Host{Addr: t.node.IP, Key: hostKey}, t.ID)
	})
}

// awaitLogin repeats login until it works on a node that is booting.
func (m *Manager) awaitLogin(ctx context.Context, n *site.Node, limit time.Duration, login func(context.Context) error) error {
	return m.watchingConsole(ctx, n, func(ctx context.Context) error {
		var last error
		err := within(ctx, limit, "root could not log in within %s", func(ctx context.Context) error {
			defer m.awaited.Add(-1)
			m.awaited.Add(1)
			for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
				// However many are booting, that makes some hundreds of tries a second.
				if err := sleep(ctx, min(rand.N(time.Duration(m.awaited.Load())*4*time.Millisecond), limit/10)); err != nil {
					return err
				}
				err := login(ctx)
				if err == nil {
					return nil
				}
				if ctx.Err() == nil {
					last = err
				}
				if err := sleep(ctx, pause); err != nil {
					return err
				}
			}
		})
		if err != nil && last != nil {
			return fmt.Errorf("%w (%w)", err, last)
		}
		return err
	})
}
