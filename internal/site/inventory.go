package site

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// An inventory fills a site's indexes, and refuses what two nodes would share.
type inventory struct {
	decoder       *hclfile.Decoder
	site          *Site
	blocks        map[*Node]hcl.Range
	byBMC         map[netip.AddrPort]*Node
	byBMCHost     map[netip.Addr]*Node
	byDataIP      map[netip.Addr]*Node
	passwordFiles map[string]bool // those already checked
}

func newInventory(d *hclfile.Decoder, s *Site) *inventory {
	s.byName, s.byMAC, s.byIP = map[string]*Node{}, map[string]*Node{}, map[netip.Addr]*Node{}
	return &inventory{
		decoder:       d,
		site:          s,
		blocks:        map[*Node]hcl.Range{},
		byBMC:         map[netip.AddrPort]*Node{},
		byBMCHost:     map[netip.Addr]*Node{},
		byDataIP:      map[netip.Addr]*Node{},
		passwordFiles: map[string]bool{},
	}
}

func (inv *inventory) add(n *Node, block hcl.Range) bool {
	claimed := inv.claimName(n, block)
	if claimed {
		inv.site.Nodes = append(inv.site.Nodes, n)
	}
	return claimed
}

func (inv *inventory) claimName(n *Node, block hcl.Range) bool {
	inv.blocks[n] = block
	if other, ok := inv.site.Any(n.Name); ok {
		inv.decoder.Report(block, "Duplicate node",
			fmt.Sprintf("%s and %s have the same name; rename or remove one", inv.describe(other), inv.describe(n)))
		return false
	}
	inv.site.byName[strings.ToLower(n.Name)] = n
	return true
}

// claimMACs takes one address or a list of them.
func (inv *inventory) claimMACs(n *Node, item hclfile.Value) (macs []net.HardwareAddr) {
	values := []hclfile.Value{item}
	if item.IsList() {
		if values, _ = item.List(); len(values) == 0 {
			item.Check(fmt.Errorf("%s has no MAC address; give at least one", n.Name))
		}
	}
	for _, v := range values {
		mac, ok := hclfile.Parsed(v, parseMAC)
		if !ok {
			continue
		}
		switch other, taken := inv.site.NodeByMAC(mac); {
		case slices.ContainsFunc(macs, func(m net.HardwareAddr) bool { return bytes.Equal(m, mac) }):
			v.Check(fmt.Errorf("%s lists %s twice; remove one", n.Name, mac))
		case taken && other != n:
			v.Check(inv.shared(other, n, "MAC address "+mac.String()))
		default:
			inv.site.byMAC[string(mac)] = n
			macs = append(macs, mac)
		}
	}
	return macs
}

func (inv *inventory) assignIP(n *Node, a address) {
	n.IP = a.Addr()
	network, err := inv.networkOf(n.IP)
	if err != nil {
		a.source.Check(fmt.Errorf("%s: %w", n.Name, err))
	} else if other, ok := inv.site.byIP[n.IP]; ok {
		a.source.Check(inv.shared(other, n, "address "+n.IP.String()))
	} else if other, ok := inv.byBMCHost[n.IP]; ok {
		a.source.Check(inv.sharedWithBMC(n, other))
	}
	n.Network = network
	inv.site.byIP[n.IP] = n
}

// assignBMC lets BMCs share an address on different ports, as behind a forwarder.
func (inv *inventory) assignBMC(n *Node, a address) {
	n.BMC.Addr = a.AddrPort
	if other, ok := inv.byBMC[a.AddrPort]; ok {
		a.source.Check(inv.shared(other, n, "BMC address "+a.String()))
	} else if other, ok := inv.site.byIP[a.Addr()]; ok {
		a.source.Check(inv.sharedWithBMC(other, n))
	}
	inv.byBMC[a.AddrPort], inv.byBMCHost[a.Addr()] = n, n
}

func (inv *inventory) networkOf(ip netip.Addr) (*Network, error) {
	for _, network := range inv.site.Networks {
		if network.Subnet.Contains(ip) {
			return network, network.checkHost(ip)
		}
	}
	var subnets []string
	for _, network := range inv.site.Networks {
		subnets = append(subnets, network.Subnet.String())
	}
	return nil, fmt.Errorf("%s is in no network; use an address in %s", ip, strings.Join(subnets, " or "))
}

func (inv *inventory) shared(a, b *Node, what string) error {
	return fmt.Errorf("%s and %s have the same %s; give each its own", inv.describe(a), inv.describe(b), what)
}

func (inv *inventory) sharedWithBMC(n, bmcOwner *Node) error {
	return fmt.Errorf("%s and the BMC of %s have the same address %s; give each its own",
		inv.describe(n), inv.describe(bmcOwner), n.IP)
}

func (inv *inventory) describe(n *Node) string {
	return fmt.Sprintf("%s (%s)", n.Name, hclfile.Where(inv.blocks[n]))
}
