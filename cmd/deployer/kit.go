package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/site"
)

func newKitCommand() *cobra.Command {
	var file, dir string
	var flags buildFlags
	var more []arch.Arch
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Build the boot kit from Debian's packages",
		Long: `Build the boot kit: iPXE, a kernel, drivers, firmware and GRUB from Debian's packages,
and the deployer-agent that lies beside this program. Run it again after an upgrade.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var mirrors mirror.Set
			if dir == "" {
				s, err := site.Load(file)
				if err != nil {
					return fault.Invalid.Wrap(err)
				}
				dir, mirrors, more = s.KitDir, s.Mirrors, append(more, s.Arches()...)
			}
			if err := buildKit(cmd.Context(), dir, mirrors, more, flags); err != nil {
				return err
			}
			fmt.Println("the boot kit is in", dir)
			return nil
		},
	}
	cmd.Flags().StringVar(&file, "site", defaultSiteFile, "the site `file`, which names the kit's directory and the mirrors")
	cmd.Flags().StringVar(&dir, "dir", "", "build into this `directory`, without a site file")
	cmd.Flags().Func("arch", "also build for `aarch64`, before the site has such a node", func(name string) error {
		a, err := arch.Parse(name)
		more = append(more, a)
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("site", "dir")
	flags.add(cmd)
	return group("kit", "Manage the system that nodes boot from the network", cmd)
}

func buildKit(ctx context.Context, dir string, mirrors mirror.Set, more []arch.Arch, flags buildFlags) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	one := func(a arch.Arch, name, target string) error {
		agent := filepath.Join(filepath.Dir(self), name)
		if !exists(agent) {
			return fmt.Errorf("%s is missing; `make %s` makes it, and it must stay beside this program", agent, target)
		}
		return flags.run(func(o build.Options) error {
			return bootkit.Build(ctx, dir, bootkit.Options{
				Arch: a, Agent: agent, CacheDir: o.CacheDir, Mirror: mirrors.Debian, SecurityMirror: mirrors.DebianSecurity,
				Fresh: o.Fresh, Progress: o.Progress, Log: o.Log,
			})
		})
	}
	if err := one(arch.X86, "deployer-agent", "build"); err != nil || !slices.Contains(more, arch.Arm) {
		return err
	}
	return one(arch.Arm, "deployer-agent-arm64", "build-arm64")
}
