package qemu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The supervisor holds a POSIX lock for as long as it lives. Unlike a pid file
// that cannot go stale, and the kernel names its holder in the asker's PID namespace.

const killTimeout = time.Minute

// hold takes the supervisor's lock, until this process ends. It ends the process
// if the lock's file is deleted, since nothing could find the lab after that.
func (d dir) hold() error {
	fd, err := unix.Open(d.lock(), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w", d.lock(), err)
	}
	go func() {
		for range time.Tick(time.Second) {
			var stat unix.Stat_t
			if unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 {
				os.Exit(1)
			}
		}
	}()
	return nil
}

// supervisor returns the supervisor's pid, or 0 if the lab is not running.
func (d dir) supervisor() (int, error) {
	f, err := os.Open(d.lock())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("testing %s: %w", d.lock(), err)
	}
	if lock.Type == unix.F_UNLCK {
		return 0, nil
	}
	if lock.Pid <= 0 {
		return 0, fmt.Errorf("the lab in %s was started in another container; control it from there", d)
	}
	return int(lock.Pid), nil
}

// openSupervisor returns a pidfd, or -1 if the lab is not running.
func (d dir) openSupervisor() (int, error) {
	pid, err := d.supervisor()
	if pid == 0 {
		return -1, err
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return -1, nil
	}
	if err != nil {
		return -1, fmt.Errorf("opening the lab's supervisor: %w", err)
	}
	// If pid still holds the lock, it was not reused before we opened it.
	if again, err := d.supervisor(); again != pid {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// killSupervisor returns when the lab has no process left: PID 1 of a namespace is the last to exit.
func (d dir) killSupervisor() error {
	fd, err := d.openSupervisor()
	if fd < 0 {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("stopping the lab in %s: %w; it needs root", d, err)
	}
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 1000)
		if n > 0 {
			return nil
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("waiting for the lab to stop: %w", err)
		}
	}
	return fmt.Errorf("the lab in %s has not stopped within %s; check whether its file system is stuck", d, killTimeout)
}

// exclusively runs f, unless another Up or Down is at work in the directory.
func (d dir) exclusively(f func() error) error {
	handle, err := os.Open(string(d))
	if err != nil {
		return err
	}
	defer func() { _ = handle.Close() }()
	if err := unix.Flock(int(handle.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("the lab in %s is being started or stopped (%w); wait for that to finish", d, err)
	}
	// Closing would not do while a child of ours is between fork and exec.
	defer func() { _ = unix.Flock(int(handle.Fd()), unix.LOCK_UN) }()
	return f()
}
