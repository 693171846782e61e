package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/tree"
)

// manager is a family of distributions, by its package manager.
type manager int

const (
	aptManager manager = iota
	dnfManager
)

// names are one thing's packages for each manager, with spaces between them.
type names [2]string

var mpiPackages = map[string]names{
	"":        {},
	"openmpi": {"openmpi-bin libopenmpi-dev", "openmpi openmpi-devel"},
	"mpich":   {"mpich libmpich-dev", "mpich mpich-devel"},
	"mvapich": {"", "mvapich2 mvapich2-devel"},
}

// ErrNoMVAPICH is the refusal of that stack on Debian and its kin.
var ErrNoMVAPICH = errors.New(`Debian and Ubuntu have no package of MVAPICH; use the stack "openmpi" or "mpich", or name your own build with prefix`) //nolint:staticcheck // a proper noun

// wanted returns all that the recipe asks for.
func (m manager) wanted(r Recipe) ([]string, error) {
	mpi, known := mpiPackages[r.MPI]
	if !known {
		return nil, fmt.Errorf(`unknown MPI stack %q; use "openmpi", "mpich" or "mvapich"`, r.MPI)
	}
	if r.MPI != "" && mpi[m] == "" {
		return nil, ErrNoMVAPICH
	}
	all := slices.Concat(r.Packages, strings.Fields(r.Kernel), strings.Fields(mpi[m]))
	if m == aptManager {
		return all, apt.CheckPackages(all)
	}
	for i, spec := range all {
		// To dnf, NAME:ARCH=VERSION is NAME-VERSION.ARCH.
		spec, version, _ := strings.Cut(spec, "=")
		name, architecture, _ := strings.Cut(spec, ":")
		all[i] = strings.TrimSuffix(strings.TrimSuffix(name+"-"+version, "-")+"."+architecture, ".")
	}
	return all, nil
}

// needs are what a node must have, by the program that shows it. A tree that lacks no vital one is left as it is.
var needs = []struct {
	programs string
	vital    bool
	names
}{
	{"init", true, names{"systemd-sysv dbus libpam-systemd", "systemd"}},
	{"sshd", true, names{"openssh-server", "openssh-server"}},
	{"NetworkManager ifup networkctl", false, names{"systemd", "NetworkManager"}},
	{"udevadm", false, names{"udev", "systemd-udev"}},
	{"ssh", false, names{"openssh-client", "openssh-clients"}},
	{"mke2fs", false, names{"e2fsprogs", "e2fsprogs"}},
	{"ip", false, names{"iproute2", "iproute"}},
	{"ping", false, names{"iputils-ping", "iputils"}},
	{"depmod", false, names{"kmod", "kmod"}},
	{"tar", false, names{"tar", "tar"}},
	{"swapon", false, names{"mount", "util-linux"}},
}

// program returns the first of some programs that the tree has.
func program(a *tree.Archive, programs ...string) string {
	for _, name := range programs {
		if a.Has("usr/bin/"+name, "usr/sbin/"+name, "bin/"+name, "sbin/"+name) {
			return name
		}
	}
	return ""
}

// lacking returns the packages that make the tree a system that boots.
func (b *builder) lacking(m manager) (packages []string) {
	own := b.recipe.OwnKernel
	incomplete := b.recipe.OCI != ""
	if len(b.archive.Kernels()) == 0 && own == nil && b.recipe.Kernel == "" {
		kernel := names{"linux-image-" + b.recipe.Arch.OCI(), "kernel grubby"}
		if osRelease(b.archive, "ID") == "ubuntu" {
			kernel[aptManager] = "linux-image-generic"
		}
		packages, incomplete = strings.Fields(kernel[m]), true
	}
	needsInitrd := len(b.archive.Kernels()) == 0 && own == nil || b.recipe.Kernel != "" && incomplete || own != nil && own.Initrd == ""
	if needsInitrd && program(b.archive, "dracut", "update-initramfs") == "" && !slices.Contains(b.recipe.Packages, "dracut") {
		packages, incomplete = append(packages, strings.Fields(names{"initramfs-tools zstd", "dracut"}[m])...), true
	}
	for _, need := range needs {
		if program(b.archive, strings.Fields(need.programs)...) == "" {
			packages, incomplete = append(packages, strings.Fields(need.names[m])...), incomplete || need.vital
		}
	}
	if !incomplete {
		return nil
	}
	return packages
}

const aptLists = "var/lib/apt/lists/"

// installPackages adds the recipe's packages, and those that a node needs, with the tree's own package manager.
func (b *builder) installPackages(ctx context.Context) error {
	if b.recipe.Debian != "" {
		return nil
	}
	m, tool := dnfManager, program(b.archive, "apt-get", "dnf", "microdnf", "yum")
	if tool == "apt-get" {
		m = aptManager
	}
	packages, err := m.wanted(b.recipe)
	switch {
	case err != nil:
		return err
	case tool == "" && len(packages) > 0:
		return fmt.Errorf("cannot install %s: the image has no /usr/bin/apt-get or dnf; use its own package manager in a run step", strings.Join(packages, ", "))
	case tool == "":
		return nil
	}
	if packages = append(packages, b.lacking(m)...); len(packages) == 0 {
		return nil
	}
	if err := errors.Join(portableInitrds(b.archive, packages), b.opts.lendKept(b.archive)); err != nil {
		return err
	}
	install := b.installDebs
	if m == dnfManager {
		install = b.installRPMs
	}
	if err := install(ctx, tool, packages); err != nil {
		return err
	}
	return b.opts.takeKept(b.archive)
}

func (b *builder) installDebs(ctx context.Context, tool string, packages []string) error {
	command := []string{tool}
	if b.opts.keeps() {
		command = slices.Concat(command, aptKeeps)
	}
	install := b.step("installing packages", slices.Concat(command, []string{
		"install", "--yes", "--no-install-recommends", "--option=Dpkg::Options::=--force-confold", "--",
	}, packages)...)
	install.Env = append(install.Env, noInitrd)
	steps := []sandbox.Step{install, b.step("removing downloaded packages", tool, "clean")}
	if b.opts.Kept == nil {
		steps = slices.Insert(steps, 0, b.step("updating the package lists", slices.Concat(command, []string{"update", "--option=APT::Update::Error-Mode=any"})...))
	}
	if b.recipe.MPI == "mpich" && program(b.archive, "mpirun.openmpi") != "" { // which would keep the names
		steps = append(steps, b.step("choosing MPICH", "update-alternatives", "--set", "mpi", "/usr/bin/mpicc.mpich"),
			b.step("choosing MPICH", "update-alternatives", "--set", "mpirun", "/usr/bin/mpirun.mpich"))
	}
	if err := b.run(ctx, steps...); err != nil {
		return err
	}
	// The lists are large, change daily, and were fetched only for this.
	for _, name := range b.archive.Glob(aptLists + "*") {
		if b.archive.Has(name) {
			b.archive.Remove(name)
		}
	}
	return nil
}

func (b *builder) installRPMs(ctx context.Context, tool string, packages []string) error {
	entries := tree.Entry{Path: "boot/loader/entries", Type: tree.Dir, Mode: 0o700, ModTime: epoch} // filled on each node
	if err := b.archive.Put(entries, nil); err != nil {
		return err
	}
	command := []string{tool, "install", "-y", "--setopt=install_weak_deps=0"}
	if b.opts.keeps() {
		command = append(command, dnfKeeps...)
	}
	if b.opts.Kept != nil {
		command = append(command, "--cacheonly")
	}
	install := b.step("installing packages", append(command, packages...)...)
	install.Env = append(install.Env, dracutEnv...)
	return b.run(ctx, install, b.step("removing downloaded packages", tool, "clean", "all"))
}
