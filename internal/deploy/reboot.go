package deploy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// What tells one boot of a system from the next, and its kernel.
const (
	BootIDFile  = "/proc/sys/kernel/random/boot_id"
	ReleaseFile = "/proc/sys/kernel/osrelease"
)

// Reboot restarts a holder's system through firmware, so that the disk chooses the kernel, and returns that kernel's version.
func (m *Manager) Reboot(n *site.Node, holder state.Holder) (kernel string, err error) {
	err = m.interruptibly(m.ctx, n, "a reboot", holder, func(ctx context.Context) error {
		record, err := m.systemOf(n, holder)
		if err != nil {
			return err
		}
		host := remote.Host{Addr: n.IP, Key: record.HostKey}
		before, err := m.shutDown(ctx, n, host)
		if err != nil {
			return err
		}
		if err := m.awaitLogin(ctx, n, m.Site().Timeouts.Boot, func(ctx context.Context) error {
			now, err := m.runOn(ctx, host, "cat "+BootIDFile, nil)
			if err == nil && string(now) == before {
				return errors.New("it has not restarted")
			}
			return err
		}); err != nil {
			return fmt.Errorf("reboot: %w; the disk boots the kernel that was installed last, and deploying again undoes that", err)
		}
		release, err := m.runOn(ctx, host, "cat "+ReleaseFile, nil)
		kernel = Printable(strings.TrimSpace(string(release)))
		return err
	})
	return kernel, err
}

// shutDown has the system restart itself, or else cuts its power. It returns the ID of the boot that ends, if that is known.
func (m *Manager) shutDown(ctx context.Context, n *site.Node, host remote.Host) (bootID string, _ error) {
	id, err := m.runOn(ctx, host, "cat "+BootIDFile, nil)
	if err == nil {
		// Later, so that the answer still gets through.
		_, err = m.runOn(ctx, host, "sync && systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot", nil)
	}
	if err == nil || ctx.Err() != nil {
		return string(id), err
	}
	if err := m.endBoot(n); err != nil {
		return "", err
	}
	return string(id), m.bootFrom(ctx, n, ipmi.Disk)
}
