package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/tree"
)

// nodePackages are what every node needs.
var nodePackages = []string{
	"apt", "dbus", "e2fsprogs", "iproute2", "iputils-ping", "kmod", "libpam-systemd",
	"openssh-client", "openssh-server", "systemd-sysv", "udev", "zstd",
	// Common server NICs that have no link without firmware.
	"firmware-bnx2", "firmware-bnx2x", "firmware-qlogic",
}

// debianSource is a Debian system that has the recipe's packages already.
func debianSource(recipe Recipe, opts Options) (source, error) {
	packages, err := aptManager.wanted(recipe)
	if err != nil {
		return source{}, err
	}
	var foreign string
	if recipe.Arch != "" && recipe.Arch.Family() != arch.X86 {
		foreign = recipe.Arch.OCI()
	}
	if recipe.Arch == arch.Power {
		return source{}, fmt.Errorf("the source debian makes x86_64 and aarch64 systems; for %s use oci or tarball", recipe.Arch)
	}
	packages = slices.Concat(packages, nodePackages)
	if recipe.Kernel == "" && recipe.OwnKernel == nil {
		packages = append(packages, "linux-image-"+recipe.Arch.OCI())
	}
	if !slices.Contains(packages, "dracut") {
		packages = append(packages, "initramfs-tools")
	}
	slices.Sort(packages)
	spec := apt.Bootstrap{
		Suite: recipe.Debian, Mirror: opts.Mirrors.Debian, SecurityMirror: opts.Mirrors.DebianSecurity,
		Packages: slices.Compact(packages), Architectures: foreign,
	}
	return source{id: hashOf(append(spec.Packages, spec.Suite+foreign)...), origin: new("debian " + spec.Suite), open: func(ctx context.Context) (*Result, error) {
		return cached(ctx, append(spec.Key(), revision), "installing Debian "+spec.Suite, opts, func(w io.Writer) error {
			return installDebian(ctx, w, spec, opts)
		})
	}}, nil
}

// installDebian runs mmdebstrap in the sandbox, where it is root whoever
// builds, and where nothing of it outlives a cancellation.
func installDebian(ctx context.Context, w io.Writer, spec apt.Bootstrap, opts Options) error {
	steps, err := bootstrapSteps(spec, opts)
	if err != nil {
		return err
	}
	loans, err := aptLoans(ctx)
	if err != nil {
		return err
	}
	seed := tree.NewArchive()
	// mmdebstrap would copy the host's.
	err = errors.Join(seed.Put(plainFile("etc/hostname"), []byte("localhost\n")), portableInitrds(seed, spec.Packages), opts.lendKept(seed))
	if err != nil {
		return err
	}
	result, err := runSteps(ctx, seed, loans, steps, opts)
	if err != nil {
		return err
	}
	defer func() { _ = result.Close() }()

	// A regular file is mmdebstrap's copy of the host's; a link is a package's.
	if e, _ := result.archive.Lstat(resolvConf); e.Type == tree.File {
		result.archive.Remove(resolvConf)
	}
	if err := errors.Join(opts.takeKept(result.archive), maskNoise(result.archive)); err != nil {
		return err
	}
	_, err = result.WriteTo(w)
	return err
}

func bootstrapSteps(spec apt.Bootstrap, opts Options) (steps []sandbox.Step, err error) {
	env := stepEnv(opts)
	if opts.Remote != nil {
		steps = append(steps, sandbox.Step{Title: "installing mmdebstrap on the node", Env: env, Outside: true, Argv: []string{
			"sh", "-ec", "command -v mmdebstrap || { apt-get update && apt-get install --yes mmdebstrap debian-archive-keyring; }",
		}})
	} else if err := apt.CheckTools(); err != nil {
		return nil, err
	}
	flags := []string{"--mode=root", "--variant=minbase"}
	if spec.Architectures != "" {
		if _, err := os.Stat("/proc/sys/fs/binfmt_misc/qemu-aarch64"); err != nil && opts.Remote == nil {
			return nil, errors.New("this machine cannot run aarch64 programs; an admin must install the package qemu-user-static")
		}
		flags = append(flags, "--skip=check/qemu")
	}
	if opts.Keep != nil {
		flags = append(flags, mmdebstrapKeeps...)
	} else if opts.Kept != nil {
		flags = append(flags, mmdebstrapReuses...)
	}
	mmdebstrap, err := spec.Command(sandbox.RootDir, flags...)
	if found, missing := exec.LookPath("mmdebstrap"); err == nil && missing == nil && opts.Remote == nil {
		mmdebstrap[0] = found // by the user's PATH
	}
	steps = append(steps, sandbox.Step{Title: "installing Debian " + spec.Suite, Argv: mmdebstrap, Env: append(env, noInitrd), Outside: true})
	// Here it is cached with the rest. Any that is still missing is made later.
	if slices.Contains(spec.Packages, "initramfs-tools") {
		steps = append(steps, sandbox.Step{Title: "making the initrd", Argv: []string{"update-initramfs", "-c", "-k", "all"}, Env: env})
	}
	return steps, err
}
