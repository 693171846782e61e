package build

import (
	"context"
	"regexp"
	"slices"

	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/tree"
)

// noInitrd stops a Debian kernel's hook, and with it the triggers, from making an initrd each.
const noInitrd = "INITRD=No"

// dracutEnv keeps dracut from what a user namespace cannot do.
var dracutEnv = []string{"DRACUT_NO_XATTR=1", "DRACUT_NO_MKNOD=1"}

// portableInitrds keeps what is particular to one machine out of the initrds of a tree that is about to get packages.
func portableInitrds(a *tree.Archive, packages []string) error {
	switch {
	case slices.Contains(packages, "dracut") || program(a, "dracut") != "":
		return a.Put(plainFile("etc/dracut.conf.d/90-deployer.conf"), []byte("hostonly=\"no\"\n"))
	case slices.Contains(packages, "initramfs-tools"): // which would wait for the build host's swap device
		return a.Put(plainFile("etc/initramfs-tools/conf.d/resume"), []byte("RESUME=none\n"))
	}
	return nil
}

// makeInitrds completes each kernel that has modules but no initrd.
func (b *builder) makeInitrds(ctx context.Context) error {
	// An RPM has its kernel beside the modules, and leaves /boot to a script that may not run in a container.
	for _, version := range b.archive.Names("lib/modules") {
		if e, ok := b.archive.Stat("lib/modules/" + version + "/vmlinuz"); ok && !b.archive.Has("boot/vmlinuz-"+version) {
			if err := b.archive.Put(tree.Entry{Path: "boot/vmlinuz-" + version, Type: tree.HardLink, Link: e.Path}, nil); err != nil {
				return err
			}
		}
	}
	var steps []sandbox.Step
	for _, k := range b.archive.Kernels() {
		modules := b.archive.Names("lib/modules/" + k.Version)
		if len(modules) == 0 {
			continue
		}
		if !slices.Contains(modules, "modules.dep.bin") && program(b.archive, "depmod") != "" {
			steps = append(steps, b.step("indexing the modules of "+k.Version, "depmod", k.Version))
		}
		switch title, tool := "making the initrd of "+k.Version, program(b.archive, "dracut", "update-initramfs"); {
		case k.Initrd != "":
		case tool == "dracut":
			step := b.step(title, tool, "--no-hostonly", "--reproducible", "/boot/initramfs-"+k.Version+".img", k.Version)
			step.Env = append(step.Env, dracutEnv...)
			steps = append(steps, step)
		case tool != "":
			steps = append(steps, b.step(title, tool, "-c", "-k", k.Version))
		}
	}
	if len(steps) == 0 {
		return nil
	}
	return b.run(ctx, steps...)
}

// added returns the newest version that the tree did not have before.
func (b *builder) added(before []tree.Kernel) (version string) {
	for _, k := range b.archive.Kernels() {
		if !slices.ContainsFunc(before, func(old tree.Kernel) bool { return old.Version == k.Version }) {
			version = k.Version
		}
	}
	return version
}

// chosenKernel returns the version that the recipe asks for, if it may not be the newest.
func (b *builder) chosenKernel(before []tree.Kernel) string {
	switch {
	case b.kernel != nil:
		return b.kernel.version
	case b.recipe.Kernel != "":
		return b.added(before)
	}
	return ""
}

// recordKernel lets a parent's choice stand, unless this build brought a kernel.
func (b *builder) recordKernel(chosen string, before []tree.Kernel) error {
	if b.added(before) != "" || chosen != "" {
		b.archive.Remove(tree.KernelLink)
	}
	if chosen == "" || len(b.archive.Kernels()) == 1 {
		return nil
	}
	return b.archive.Put(symlink(tree.KernelLink, "/boot/vmlinuz-"+chosen), nil)
}

var versionPattern = regexp.MustCompile(`^[0-9][A-Za-z0-9+._~-]{0,63}`)
