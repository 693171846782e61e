package site

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Interface is a node's place on a network.
type Interface struct {
	Network *Network
	IP      netip.Addr
	MACs    []net.HardwareAddr // of its ports; none for the interface that the node boots from
	Bond    string             // the mode, if the ports are bonded
	Device  string             // on InfiniBand
}

// AllInterfaces returns the one that the node boots from, and then the others.
func (n *Node) AllInterfaces() []Interface {
	first := Interface{Network: n.Network, IP: n.IP, Bond: n.Bond}
	if n.Bond != "" {
		first.MACs = n.MACs
	}
	return append([]Interface{first}, n.Interfaces...)
}

type interfaceBlock struct {
	Network string         `hcl:"network,label"`
	Range   hcl.Range      `hcl:",def_range"`
	FirstIP *hcl.Attribute `hcl:"first_ip"`
	IPs     *hcl.Attribute `hcl:"ips"`
	MACs    *hcl.Attribute `hcl:"macs"`
	Bond    *hcl.Attribute `hcl:"bond"`
	Device  *hcl.Attribute `hcl:"device"`
}

func decodeBond(v hclfile.Value) string {
	if !v.IsSet() {
		return ""
	}
	return choice(v, "802.3ad", "active-backup", "balance-rr", "balance-xor", "balance-tlb", "balance-alb")
}

func (b interfaceBlock) decode(d *hclfile.Decoder, inv *inventory, nodes []*Node) {
	common, ok := b.decodeCommon(d, inv.site)
	if !ok {
		return
	}
	ips, ipsOK := decodeAddresses(d, b.Range, b.FirstIP, b.IPs, len(nodes), parseNodeIP)
	macs, macsOK := perNode(d.Optional(b.MACs), len(nodes), `, and an inner list for a bond: [["MAC", "MAC"], ...]`)
	for i := 0; i < len(nodes) && ipsOK; i++ {
		n, iface := nodes[i], common
		iface.IP = ips[i].Addr()
		if other := inv.byDataIP[iface.IP]; other != nil {
			ips[i].source.Check(inv.shared(other, n, "address "+iface.IP.String()))
		}
		inv.byDataIP[iface.IP] = n
		if macsOK {
			iface.MACs = inv.claimMACs(n, macs[i])
		}
		if err := errors.Join(iface.Network.checkHost(iface.IP), iface.fits(n)); err != nil {
			d.Report(b.Range, "Invalid interface", fmt.Sprintf("%s: %v", n.Name, err))
			return
		}
		n.Interfaces = append(n.Interfaces, iface)
	}
}

func (b interfaceBlock) decodeCommon(d *hclfile.Decoder, s *Site) (iface Interface, ok bool) {
	i := slices.IndexFunc(s.DataNetworks, func(n *Network) bool { return n.Name == b.Network })
	if i < 0 {
		d.Report(b.Range, "Unknown network", fmt.Sprintf(`add a block network %q with kind = "ethernet" or "infiniband"`, b.Network))
		return iface, false
	}
	iface = Interface{Network: s.DataNetworks[i], Bond: decodeBond(d.Optional(b.Bond))}
	device := d.Optional(b.Device)
	switch {
	case iface.Network.Kind == InfiniBand && (b.MACs != nil || b.Bond != nil):
		d.Report(b.Range, "Unsupported argument", `an InfiniBand port goes by its name, as in device = "ib1"; remove macs and bond`)
	case iface.Network.Kind == InfiniBand:
		if iface.Device, ok = device.Text(checkInterface); !ok {
			iface.Device = "ib0"
		}
	case device.IsSet():
		device.Check(errors.New("the name of an Ethernet port depends on the image; give macs instead"))
	case iface.Network.VLAN == 0 || iface.Bond != "":
		d.Required(b.MACs, b.Range, `macs = ["52:54:00:00:01:01"]`)
	}
	return iface, true
}

// fits refuses what cannot be set up beside the node's earlier interfaces. Only VLANs share ports.
func (i Interface) fits(n *Node) error {
	if len(i.MACs) > 1 && i.Bond == "" {
		return errors.New(`it has several MAC addresses here; add bond = "802.3ad", or another mode`)
	}
	for _, other := range n.AllInterfaces() {
		shared := slices.ContainsFunc(i.MACs, func(mac net.HardwareAddr) bool {
			return slices.ContainsFunc(other.MACs, func(m net.HardwareAddr) bool { return bytes.Equal(m, mac) })
		})
		switch {
		case other.Network == i.Network:
			return errors.New("it is on this network already; remove one block")
		case i.Device != "" && i.Device == other.Device:
			return fmt.Errorf("network %q has the device %s already; name another", other.Network.Name, i.Device)
		case shared && (i.Network.VLAN == other.Network.VLAN || i.Bond != other.Bond || fmt.Sprint(i.MACs) != fmt.Sprint(other.MACs)):
			return fmt.Errorf("network %q has one of these ports; only a VLAN can share them, with the same macs and bond", other.Network.Name)
		}
	}
	return nil
}
