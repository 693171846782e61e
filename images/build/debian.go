package build

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/build/cache"
	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/tree"
)

const (
	defaultKernel = "linux-image-amd64"
	bootstrapAge  = 24 * time.Hour
)

// nodePackages are what every node needs.
var nodePackages = []string{
	"apt", "dbus", "e2fsprogs", "initramfs-tools", "iproute2", "iputils-ping", "kmod", "libpam-systemd",
	"openssh-client", "openssh-server", "systemd-sysv", "udev", "zstd",
	// Common server NICs that have no link without firmware.
	"firmware-bnx2", "firmware-bnx2x", "firmware-qlogic",
}

// noisyUnits would start work in the middle of a measurement.
var noisyUnits = []string{
	"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer", "man-db.timer",
}

// bootstrap returns a Debian system with the packages, from the cache if it can.
func bootstrap(ctx context.Context, recipe Recipe, packages []string, opts Options) (*Result, error) {
	packages = slices.Concat(packages, nodePackages)
	if recipe.Kernel == "" {
		packages = append(packages, defaultKernel)
	}
	slices.Sort(packages)
	spec := apt.Bootstrap{
		Suite: recipe.Debian, Mirror: opts.Mirror, SecurityMirror: opts.SecurityMirror,
		Packages: slices.Compact(packages),
	}
	cached := true
	f, err := cache.New(opts.CacheDir, "bootstrap", bootstrapAge).Open(ctx, append(spec.Key(), revision), opts.Fresh,
		func(w io.Writer) error {
			cached = false
			return installDebian(ctx, w, spec, opts)
		})
	if err != nil {
		return nil, err
	}
	if cached {
		opts.Progress("reusing Debian " + recipe.Debian + " from the cache")
	}
	return scan(f)
}

// installDebian runs mmdebstrap in the sandbox, where it is root whoever
// builds, and where nothing of it outlives a cancellation.
func installDebian(ctx context.Context, w io.Writer, spec apt.Bootstrap, opts Options) error {
	mmdebstrap, err := spec.Command(sandbox.RootDir, "--mode=root", "--variant=minbase")
	if err != nil {
		return err
	}
	loans, err := aptLoans(ctx)
	if err != nil {
		return err
	}
	seed := tree.NewArchive()
	if err := errors.Join(
		// mmdebstrap would copy the host's.
		seed.Put(plainFile("etc/hostname"), []byte("localhost\n")),
		// The initrd would wait for the build host's swap device.
		seed.Put(plainFile("etc/initramfs-tools/conf.d/resume"), []byte("RESUME=none\n")),
	); err != nil {
		return err
	}
	result, err := runSteps(ctx, seed, loans, []sandbox.Step{
		// INITRD=No stops the kernel's hook, and with it the triggers, from making one each.
		{Title: "installing Debian " + spec.Suite, Argv: mmdebstrap, Env: append(stepEnv(), "INITRD=No"), Outside: true},
		{Title: "making the initrd", Argv: []string{"update-initramfs", "-c", "-k", "all"}, Env: stepEnv()},
	}, opts)
	if err != nil {
		return err
	}
	defer func() { _ = result.Close() }()

	// A regular file is mmdebstrap's copy of the host's; a link is a package's.
	if e, _ := result.archive.Lstat(resolvConf); e.Type == tree.File {
		result.archive.Remove(resolvConf)
	}
	for _, unit := range noisyUnits {
		mask := tree.Entry{Path: "etc/systemd/system/" + unit, Type: tree.Symlink, Link: "/dev/null", ModTime: epoch}
		if err := result.archive.Put(mask, nil); err != nil {
			return err
		}
	}
	_, err = result.WriteTo(w)
	return err
}
