// Package netns runs a program in network, PID and mount namespaces of its own.
// They have no names, so whatever the program starts, mounts or configures there
// ends with it, even after kill -9.
package netns

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"
)

// Cloneflags start a process as PID 1 of new namespaces. It should then call Prepare.
const Cloneflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS

// Prepare makes new namespaces usable: private mounts, their own /proc, and loopback up.
func Prepare() error {
	if os.Getpid() != 1 {
		return errors.New("not the first process of a new PID namespace")
	}
	// First, or the next mount would propagate to the host.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	lo, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.LinkSetUp(lo)
	}
	if err != nil {
		return fmt.Errorf("bringing up loopback: %w", err)
	}
	return nil
}
