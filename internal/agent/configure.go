package agent

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/system"
)

// configure gives the system on a disk its settings, and last of all its boot loader.
func (a *Agent) configure(disk *imaging.Disk, in *agentapi.Install, entry imaging.BootEntry) (done agentapi.Installed, err error) {
	local := system.Local{MAC: a.Params.MAC.String(), Root: entry.Root, MountOptions: imaging.MountOptions, Cmdline: entry.Cmdline(), Again: in.SettingsOnly}
	if in.Scratch != 0 {
		_, local.Scratch = disk.Scratch()
	}
	if err := disk.Mounted(func(dir string) (err error) {
		kernels, _ := filepath.Glob(dir + "/boot/vmlinuz-*")
		done.OtherKernels = slices.ContainsFunc(kernels, func(name string) bool { return !slices.Contains(entry.System.Kernels, name[len(dir):]) }) && in.SettingsOnly
		if done.HostKey, err = system.Configure(dir, in.System, local); err == nil && in.SecureBoot {
			entry.Signed, err = a.signedLoaders(dir)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", agentapi.ErrConfigure, err)
		}
		return nil
	}); err != nil {
		return done, err
	}
	if err = disk.InstallGRUB(a.Kit, entry); err == nil {
		a.installed = &installation{in.Disk, entry}
	}
	return done, err
}
