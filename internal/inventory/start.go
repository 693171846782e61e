package inventory

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/vishvananda/netlink"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/internal/doctor"
)

// Start is what a first site file is made from.
type Start struct{ Interface, StateDir, Socket string }

// SiteFile describes the interface's network as this machine sees it.
func (s Start) SiteFile(ctx context.Context) (string, error) {
	link, own, err := s.find()
	if err != nil {
		return "", err
	}
	f := hclwrite.NewEmptyFile()
	for _, setting := range [][2]string{{"state_dir", s.StateDir}, {"socket", s.Socket}} {
		if path, err := filepath.Abs(setting[1]); setting[1] != "" && err == nil {
			f.Body().SetAttributeValue(setting[0], cty.StringVal(path))
		}
	}
	network := f.Body().AppendNewBlock("network", []string{"provision"}).Body()
	network.SetAttributeValue("interface", cty.StringVal(s.Interface))
	network.SetAttributeValue("subnet", cty.StringVal(own.Masked().String()))
	routes, _ := netlink.RouteList(link, netlink.FAMILY_V4)
	for _, r := range routes {
		if r.Gw != nil && (r.Dst == nil || r.Dst.IP.IsUnspecified()) {
			network.SetAttributeValue("gateway", cty.StringVal(r.Gw.String()))
		}
	}
	if other, err := doctor.OtherDHCP(ctx, s.Interface, link.Attrs().HardwareAddr, own.Addr()); err != nil {
		return "", err
	} else if other != nil {
		network.SetAttributeValue("dhcp", cty.StringVal("proxy"))
	}
	return "# `deployer nodes discover` and `nodes add` put nodes at the end. After any other change, run `deployer reload`.\n" + string(f.Bytes()), nil
}

// find does not choose an interface: the wrong one would be somebody else's network.
func (s Start) find() (netlink.Link, netip.Prefix, error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, netip.Prefix{}, err
	}
	var choices []string
	for _, link := range links {
		addrs, _ := netlink.AddrList(link, netlink.FAMILY_V4)
		if len(addrs) == 0 || link.Attrs().Flags&net.FlagBroadcast == 0 {
			continue
		}
		own, err := netip.ParsePrefix(addrs[0].IPNet.String())
		if link.Attrs().Name == s.Interface {
			return link, own, err
		}
		choices = append(choices, fmt.Sprintf("%s (%s)", link.Attrs().Name, own))
	}
	return nil, netip.Prefix{}, fmt.Errorf("name the interface on the nodes' network with --interface; those with an address are: %s", strings.Join(choices, ", "))
}
