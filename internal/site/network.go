package site

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

const (
	defaultMTU       = 1500
	defaultBootPort  = 8680
	defaultAgentPort = 8643
)

// The kinds of network. The server is only on those of the first.
const (
	Provision  = "provision"
	Ethernet   = "ethernet"
	InfiniBand = "infiniband"
)

// Network is an IPv4 subnet of nodes.
type Network struct {
	Name       string
	Kind       string
	VLAN       int      // its tag, or 0
	Interface  string   // the server's
	Through    *Network // if the server is not on it: the one on which its relay's requests arrive
	Proxy      bool     // another DHCP server gives firmware its addresses
	Subnet     netip.Prefix
	Gateway    netip.Addr // invalid if there is none
	DNS        []netip.Addr
	Domain     string
	MTU        int
	ServerOnly bool // nodes do not feed each other
	BootPort   int  // HTTP, for firmware and iPXE
	AgentPort  int  // TLS, for agents
}

type networkBlock struct {
	Name      string         `hcl:"name,label"`
	Range     hcl.Range      `hcl:",def_range"`
	Kind      *hcl.Attribute `hcl:"kind"`
	VLAN      *hcl.Attribute `hcl:"vlan"`
	Interface *hcl.Attribute `hcl:"interface"`
	Through   *hcl.Attribute `hcl:"through"`
	DHCP      *hcl.Attribute `hcl:"dhcp"`
	Subnet    *hcl.Attribute `hcl:"subnet"`
	Gateway   *hcl.Attribute `hcl:"gateway"`
	DNS       *hcl.Attribute `hcl:"dns"`
	Domain    *hcl.Attribute `hcl:"domain"`
	MTU       *hcl.Attribute `hcl:"mtu"`
	Chunks    *hcl.Attribute `hcl:"chunks_from"`
	BootPort  *hcl.Attribute `hcl:"boot_port"`
	AgentPort *hcl.Attribute `hcl:"agent_port"`
}

var (
	networkName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
	interfaceName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,14}$`) // IFNAMSIZ is 16
)

func decodeNetworks(d *hclfile.Decoder, blocks []networkBlock) []*Network {
	var networks []*Network
	for _, b := range blocks {
		n := b.decode(d)
		for i, other := range networks {
			if other.Name == n.Name {
				d.Report(b.Range, "Duplicate network",
					fmt.Sprintf("%q is already defined at %s; rename one", n.Name, hclfile.Where(blocks[i].Range)))
				break
			}
			if other.Subnet.Overlaps(n.Subnet) {
				d.Report(b.Subnet.Range, "Overlapping subnets", fmt.Sprintf("%s overlaps %s of network %q (%s); change one",
					n.Subnet, other.Subnet, other.Name, hclfile.Where(blocks[i].Range)))
				break
			}
		}
		networks = append(networks, n)
	}
	for i, b := range blocks {
		if b.Through != nil && networks[i].Kind == Provision {
			b.decodeThrough(d, networks[i], networks)
		}
	}
	return networks
}

func (b networkBlock) decode(d *hclfile.Decoder) *Network {
	if !networkName.MatchString(b.Name) {
		d.Report(b.Range, "Invalid network name", "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit")
	}
	n := &Network{
		Name:       b.Name,
		ServerOnly: choice(d.Optional(b.Chunks), "nodes", "server") == "server",
		Proxy:      choice(d.Optional(b.DHCP), "own", "proxy") == "proxy",
		MTU:        intOr(d.Optional(b.MTU), 576, 65535, defaultMTU),
		BootPort:   intOr(d.Optional(b.BootPort), 1, 65535, defaultBootPort),
		AgentPort:  intOr(d.Optional(b.AgentPort), 1, 65535, defaultAgentPort),
	}
	if n.BootPort == n.AgentPort {
		d.Report(b.Range, "Conflicting ports", fmt.Sprintf("boot_port and agent_port are both %d; change one", n.BootPort))
	}
	b.decodeKind(d, n)
	n.Subnet, _ = hclfile.Parsed(d.Required(b.Subnet, b.Range, `subnet = "10.0.0.0/22"`), parseSubnet)
	n.Domain, _ = hclfile.Parsed(d.Optional(b.Domain), parseDomain)

	gateway := d.Optional(b.Gateway)
	if ip, ok := hclfile.Parsed(gateway, parseIP); ok && n.Subnet.IsValid() && gateway.Check(n.checkHost(ip)) {
		n.Gateway = ip
	}
	servers, _ := d.Optional(b.DNS).List()
	for _, server := range servers {
		if ip, ok := hclfile.Parsed(server, parseIP); ok {
			n.DNS = append(n.DNS, ip)
		}
	}
	return n
}

func (b networkBlock) decodeKind(d *hclfile.Decoder, n *Network) {
	n.Kind = choice(d.Optional(b.Kind), Provision, Ethernet, InfiniBand)
	vlan := d.Optional(b.VLAN)
	if n.VLAN = intOr(vlan, 1, 4094, 0); n.VLAN != 0 && n.Kind != Ethernet {
		vlan.Check(errors.New(`only a network of kind = "ethernet" can be tagged; firmware boots untagged`))
	}
	if n.Kind == InfiniBand && b.MTU == nil {
		n.MTU = 2044 // datagrams on a fabric of 2 KiB
	}
	if n.Kind == Provision {
		if b.Through == nil {
			n.Interface, _ = d.Required(b.Interface, b.Range, `interface = "eno1"`).Text(checkInterface)
		}
		return
	}
	for _, attr := range []*hcl.Attribute{b.Interface, b.Through, b.DHCP, b.Gateway, b.DNS, b.Domain, b.Chunks, b.BootPort, b.AgentPort} {
		if attr != nil {
			d.Report(attr.Range, "Unsupported argument", attr.Name+" belongs to a network on which nodes boot; remove it")
		}
	}
}

func (b networkBlock) decodeThrough(d *hclfile.Decoder, n *Network, all []*Network) {
	through := d.Optional(b.Through)
	name, _ := through.Text()
	switch i := slices.IndexFunc(all, func(other *Network) bool { return other.Name == name && other.Interface != "" }); {
	case i < 0:
		through.Check(fmt.Errorf("%q is no network that has an interface; name the one that the server is on", name))
	case b.Gateway == nil:
		through.Check(errors.New("a relayed network needs a gateway, by which its nodes reach the server"))
	case b.Interface != nil || b.BootPort != nil || b.AgentPort != nil:
		through.Check(fmt.Errorf("the interface and the ports are those of %q; remove them here", name))
	default:
		n.Through, n.BootPort, n.AgentPort = all[i], all[i].BootPort, all[i].AgentPort
	}
}

// ServerAddr returns this machine's address for the network's nodes.
func (n *Network) ServerAddr() (netip.Addr, error) {
	if n.Through != nil {
		return n.Through.ServerAddr()
	}
	iface, err := net.InterfaceByName(n.Interface)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("this machine has no interface %q; `ip link` lists them", n.Interface)
	}
	addrs, err := iface.Addrs()
	if err != nil {
		return netip.Addr{}, err
	}
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil && n.Subnet.Contains(p.Addr()) {
			return p.Addr(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("interface %s has no address in %s; give it one, or correct the subnet", iface.Name, n.Subnet)
}

// checkHost reports whether a machine on the network may have the address.
func (n *Network) checkHost(ip netip.Addr) error {
	switch {
	case !n.Subnet.Contains(ip):
		return fmt.Errorf("%s is outside the subnet %s; use an address inside it", ip, n.Subnet)
	case ip == n.Subnet.Addr():
		return fmt.Errorf("%s is the network address of %s; use another", ip, n.Subnet)
	case !n.Subnet.Contains(ip.Next()):
		return fmt.Errorf("%s is the broadcast address of %s; use another", ip, n.Subnet)
	case ip == n.Gateway:
		return fmt.Errorf("%s is the gateway of network %q; use another", ip, n.Name)
	}
	return nil
}

func checkInterface(name string) error {
	if !interfaceName.MatchString(name) {
		return fmt.Errorf("%q is not an interface name; `ip link` on the server lists them", name)
	}
	return nil
}

func parseSubnet(text string) (netip.Prefix, error) {
	subnet, err := netip.ParsePrefix(strings.TrimSpace(text))
	switch {
	case err != nil || !subnet.Addr().Is4():
		return netip.Prefix{}, fmt.Errorf(`%q is not an IPv4 subnet; write one such as "10.0.0.0/22"`, text)
	case subnet.Bits() > 30:
		return netip.Prefix{}, fmt.Errorf("%s has no room for a server and a node; use /30 or larger", subnet)
	case subnet != subnet.Masked():
		return netip.Prefix{}, fmt.Errorf("%s is an address in a subnet; write the subnet itself, %s", subnet, subnet.Masked())
	}
	return subnet, nil
}

func parseDomain(text string) (string, error) {
	domain := strings.TrimSuffix(text, ".")
	if len(domain) > 253 || !hostName.MatchString(domain) {
		return "", fmt.Errorf(`%q is not a domain name; write one such as "cluster.example.org"`, text)
	}
	return domain, nil
}
