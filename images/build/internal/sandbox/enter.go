package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// enter makes the tree the root of this mount namespace, and becomes argv there.
func enter(argv []string) error {
	// pivot_root takes only a mount point.
	if err := mount(RootDir, RootDir, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	if err := os.Chdir(RootDir); err != nil {
		return err
	}
	for _, name := range []string{"dev", "proc"} {
		// A symbolic link would lead into the host's files.
		if info, err := os.Lstat(name); err != nil || !info.IsDir() {
			return fmt.Errorf("the image's /%s is not a directory", name)
		}
	}
	if err := errors.Join(mountDev(), mountProc()); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detaching the host's files: %w", err)
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}

	program, err := exec.LookPath(argv[0])
	if err != nil {
		return fmt.Errorf("the image has no %s to run: %w", argv[0], err)
	}
	err = syscall.Exec(program, argv, os.Environ())
	return fmt.Errorf("running the image's %s: %w; it must be for this machine's architecture, with its libraries, and TMPDIR must not be noexec", program, err)
}

func mountDev() error {
	if err := mount("tmpfs", "dev", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	// A user namespace cannot make devices, but can borrow them.
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		if err := os.WriteFile("dev/"+name, nil, 0o666); err != nil {
			return err
		}
		if err := mount("/dev/"+name, "dev/"+name, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Mkdir("dev/pts", 0o755),
		mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"),
		os.Mkdir("dev/shm", 0o755),
		unix.Chmod("dev/shm", 0o1777),
		os.Symlink("pts/ptmx", "dev/ptmx"),
		os.Symlink("/proc/self/fd", "dev/fd"),
		os.Symlink("/proc/self/fd/0", "dev/stdin"),
		os.Symlink("/proc/self/fd/1", "dev/stdout"),
		os.Symlink("/proc/self/fd/2", "dev/stderr"),
	)
}

func mountProc() error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := mount("proc", "proc", "proc", flags, ""); err != nil {
		return fmt.Errorf("%w; in a container, /proc must be unmasked", err)
	}
	// When root builds, a step's sysctl would otherwise change the host.
	for _, name := range []string{"proc/sys", "proc/sysrq-trigger", "proc/irq", "proc/bus"} {
		err := mount(name, name, "", unix.MS_BIND, "")
		if err == nil {
			err = mount("", name, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|flags, "")
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, kind, flags, data); err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}
