package build

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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

// ownKernel is an OwnKernel whose files were found.
type ownKernel struct {
	version    string
	hasModules bool
	uploads    []*upload
}

func findOwnKernel(own OwnKernel) (*ownKernel, error) {
	version, err := kernelVersion(own.Image)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", own.Image, err)
	}
	k := &ownKernel{version: version, hasModules: own.Modules != ""}
	files := []File{{Path: "/boot/vmlinuz-" + version, Source: own.Image, Mode: 0o644}}
	if own.Initrd != "" {
		files = append(files, File{Path: "/boot/initrd.img-" + version, Source: own.Initrd, Mode: 0o644})
	}
	if own.Modules != "" {
		dirs := []string{filepath.Join(own.Modules, "lib/modules", version), filepath.Join(own.Modules, version)}
		if filepath.Base(own.Modules) == version {
			dirs = append(dirs, own.Modules)
		}
		i := slices.IndexFunc(dirs, func(dir string) bool { _, err := os.Stat(dir); return err == nil })
		if i < 0 {
			return nil, fmt.Errorf("%s has no modules of kernel %s; run `make modules_install INSTALL_MOD_PATH=%[1]s`", own.Modules, version)
		}
		files = append(files, File{Path: "/lib/modules/" + version, Source: dirs[i]})
	}
	for _, f := range files {
		u, err := findUpload(f)
		if err != nil {
			return nil, err
		}
		k.uploads = append(k.uploads, u)
	}
	return k, nil
}

func (k *ownKernel) id() (id string) {
	for _, u := range k.uploads {
		id += u.id
	}
	return id
}

var versionPattern = regexp.MustCompile(`^[0-9][A-Za-z0-9+._~-]{0,63}`)

// kernelVersion reads the setup header of a bzImage (Documentation/arch/x86/boot.rst).
func kernelVersion(path string) (string, error) {
	const magic, versionPointer, setup = 0x202, 0x20e, 0x200
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head := make([]byte, setup+1<<16+64)
	if _, err := io.ReadAtLeast(f, head, versionPointer+2); err == nil && bytes.HasPrefix(head[magic:], []byte("HdrS")) {
		if version := versionPattern.Find(head[setup+int(binary.LittleEndian.Uint16(head[versionPointer:])):]); version != nil {
			return string(version), nil
		}
	}
	return "", errors.New("it is not a Linux kernel that can boot; give arch/x86/boot/bzImage of your build, not vmlinux")
}

func (b *builder) installOwnKernel() error {
	k := b.kernel
	if k == nil {
		return nil
	}
	modules, config := "lib/modules/"+k.version, "boot/config-"+k.version
	b.archive.Remove("boot/initrd.img-" + k.version)
	b.archive.Remove("boot/initramfs-" + k.version + ".img")
	if k.hasModules {
		b.archive.Remove(modules)
	}
	for _, u := range k.uploads {
		if err := b.put(u); err != nil {
			return err
		}
	}
	// The initrd tools want these even of a kernel that has everything built in.
	for name, content := range map[string]string{modules + "/modules.order": "", modules + "/modules.builtin": "", config: "CONFIG_RD_GZIP=y\n"} {
		if !b.archive.Has(name) {
			if err := b.archive.Put(plainFile(name), []byte(content)); err != nil {
				return err
			}
		}
	}
	return nil
}
