package qemu

import (
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
)

// makeNetwork makes the bridge and a tap for each port, in the current namespace.
func makeNetwork(cfg Config) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = bridgeName, mtu
	// Left to itself, a bridge changes its address as ports come and go.
	attrs.HardwareAddr = net.HardwareAddr{0x52, 0x54, 0, 0, 1, 0}
	bridge := &netlink.Bridge{LinkAttrs: attrs}
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("bridge: %w", err)
	}
	far := &netlink.Bridge{Name: farBridge, Flags: net.FlagUp, TxQLen: -1}
	if err := netlink.LinkAdd(far); err != nil {
		return fmt.Errorf("bridge: %w", err)
	}
	nodesOn := bridge
	if cfg.OtherDHCP == Relay {
		nodesOn = far
	}
	for i, n := range cfg.Nodes {
		for port := range 1 + n.MoreNICs {
			if err := addTap(nodesOn, tapName(i, port)); err != nil {
				return fmt.Errorf("%s: %w; check that /dev/net/tun works", tapName(i, port), err)
			}
		}
	}
	addr, err := netlink.ParseAddr(ServerAddr.String())
	if err != nil {
		return err
	}
	if err := netlink.AddrAdd(bridge, addr); err != nil {
		return err
	}
	if err := netlink.LinkSetUp(bridge); err != nil || cfg.OtherDHCP == "" {
		return err
	}
	return startRouter(cfg.OtherDHCP)
}

func addTap(bridge netlink.Link, name string) error {
	tap := &netlink.Tuntap{
		Name:  name,
		Mode:  netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return err
	}
	if err := netlink.LinkSetMTU(tap, mtu); err != nil {
		return err
	}
	if err := netlink.LinkSetMaster(tap, bridge); err != nil {
		return err
	}
	return netlink.LinkSetUp(tap)
}
