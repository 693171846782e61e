package main

import (
	"bytes"
	"fmt"
	"net"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/deployer-hpc/deployer/internal/agentapi"
)

// bringUp configures the interface that booted, at the default MTU: jumbo frames are for the deployed system.
func bringUp(p agentapi.Params) (*net.Interface, error) {
	link, err := awaitLink(p.MAC)
	if err != nil {
		return nil, err
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return nil, fmt.Errorf("bring up %s: %w", link.Attrs().Name, err)
	}
	addr := &net.IPNet{IP: p.Addr.Addr().AsSlice(), Mask: net.CIDRMask(p.Addr.Bits(), 32)}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: addr}); err != nil {
		return nil, fmt.Errorf("set address %s: %w", p.Addr, err)
	}
	if p.Gateway.IsValid() {
		if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: p.Gateway.AsSlice()}); err != nil {
			return nil, fmt.Errorf("set gateway %s: %w", p.Gateway, err)
		}
	}
	return net.InterfaceByIndex(link.Attrs().Index)
}

func awaitLink(mac net.HardwareAddr) (netlink.Link, error) {
	for start := time.Now(); time.Since(start) < 3*time.Minute; time.Sleep(50 * time.Millisecond) {
		links, _ := netlink.LinkList() // a dump fails when an interface appears during it
		for _, link := range links {
			if bytes.Equal(link.Attrs().HardwareAddr, mac) {
				return link, nil
			}
		}
	}
	return nil, fmt.Errorf("no interface has the address %s; the boot kit may lack its driver or firmware", mac)
}
