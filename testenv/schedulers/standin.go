package schedulers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// A standInNetwork joins daemons that each need a network namespace to the test's.
type standInNetwork struct {
	t      testing.TB
	bridge netlink.Link
}

// standInAddr is the address of the nth host, or of the test itself for 0.
func standInAddr(n int) *netlink.Addr {
	n++
	return &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(198, 19, byte(n>>8), byte(n)), Mask: net.CIDRMask(16, 32)}}
}

func newStandInNetwork(t testing.TB) standInNetwork {
	t.Helper()
	bridge := &netlink.Bridge{Name: "standins", Flags: net.FlagUp}
	// Otherwise it changes with each port that joins.
	bridge.HardwareAddr = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	check(t, netlink.LinkAdd(bridge))
	t.Cleanup(func() { check(t, netlink.LinkDel(bridge)) })
	check(t, netlink.AddrAdd(bridge, standInAddr(0)))
	return standInNetwork{t, bridge}
}

// start starts cmd as the nth host.
func (s standInNetwork) start(n int, cmd *exec.Cmd) error {
	here, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer func() { _ = here.Close() }()
	port := fmt.Sprint("standin", n)
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		err := enterNetwork(n, port, here)
		if err == nil {
			err = cmd.Start()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		return err
	}
	link, err := netlink.LinkByName(port)
	if err != nil {
		return err
	}
	// The kernel removes it with the namespace, but too late for the next test.
	s.t.Cleanup(func() { _ = netlink.LinkDel(link) })
	if err := netlink.LinkSetMaster(link, s.bridge); err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

// enterNetwork moves the thread to a new namespace, with a cable to port in the old one.
func enterNetwork(n int, port string, old *os.File) error {
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	cable := &netlink.Veth{
		Name: "eth0", Flags: net.FlagUp,
		PeerName: port, PeerNamespace: netlink.NsFd(old.Fd()),
	}
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("adding %s: %w", port, err)
	}
	if err := netlink.AddrAdd(cable, standInAddr(n)); err != nil {
		return err
	}
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(lo)
}
