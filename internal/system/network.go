package system

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Link is a node's address on one network, and what carries it.
type Link struct {
	Network    string       `json:"network"`
	Addr       netip.Prefix `json:"addr"`
	Gateway    netip.Addr   `json:"gateway,omitzero"`
	MTU        int          `json:"mtu"`
	MACs       []string     `json:"macs,omitempty"` // none for the ports of the first Link, or else the one that booted
	Bond       string       `json:"bond,omitempty"` // a mode
	VLAN       int          `json:"vlan,omitempty"`
	InfiniBand string       `json:"infiniband,omitempty"` // a device
}

// device is a network interface. The fields that are set say of which kind.
type device struct {
	name    string
	mtu     int
	addr    netip.Prefix // invalid if it only carries others
	gateway netip.Addr

	mac    string  // of a port, whose name in the system depends on the image
	master *device // of a port in a bond

	bond  string
	ports []*device

	vlan   int
	parent *device
	vlans  []*device // over it

	ipoib string // datagram or connected
}

// maxDatagram is the largest MTU of IP over InfiniBand without connections.
const maxDatagram = 4092

// devices lists what the links need, each after those under it.
func devices(links []Link, bootMAC string) (all []*device, _ error) {
	carriers, bonds := map[string]*device{}, 0
	port := func(mac string) *device {
		all = append(all, &device{name: "enx" + strings.ReplaceAll(mac, ":", ""), mac: mac})
		return all[len(all)-1]
	}
	for _, l := range links {
		if l.InfiniBand != "" {
			d := &device{name: l.InfiniBand, mtu: l.MTU, addr: l.Addr, ipoib: "datagram"}
			if all = append(all, d); l.MTU > maxDatagram {
				d.ipoib = "connected"
			}
			continue
		}
		if len(l.MACs) == 0 {
			l.MACs, l.Bond = links[0].MACs, links[0].Bond
		}
		if len(l.MACs) == 0 {
			l.MACs = []string{bootMAC}
		}
		d := carriers[l.MACs[0]]
		if d == nil && l.Bond == "" {
			d = port(l.MACs[0])
		} else if d == nil {
			d, bonds = &device{name: fmt.Sprint("bond", bonds), bond: l.Bond}, bonds+1
			for _, mac := range l.MACs {
				p := port(mac)
				p.master, d.ports = d, append(d.ports, p)
			}
			all = append(all, d)
		}
		if carriers[l.MACs[0]] = d; l.VLAN != 0 {
			tagged := &device{name: fmt.Sprint("vlan", l.VLAN), vlan: l.VLAN, parent: d}
			d.vlans, all, d = append(d.vlans, tagged), append(all, tagged), tagged
		}
		if d.addr.IsValid() {
			return nil, fmt.Errorf("network %q is on %s, which has another network already; correct the site's macs", l.Network, l.MACs[0])
		}
		d.addr, d.gateway, d.mtu = l.Addr, l.Gateway, l.MTU
	}
	for _, d := range slices.Backward(all) {
		switch {
		case d.master != nil:
			d.mtu = d.master.mtu
		case d.parent != nil && !d.parent.addr.IsValid():
			d.parent.mtu = max(d.parent.mtu, d.mtu)
		case d.parent != nil && d.mtu > d.parent.mtu:
			return nil, fmt.Errorf("VLAN %d cannot have MTU %d on a port whose own network has %d; raise the one or lower the other", d.vlan, d.mtu, d.parent.mtu)
		}
	}
	return all, nil
}

// CheckLinks fails if the links cannot be set up together.
func CheckLinks(links []Link) error {
	_, err := devices(links, "the boot interface")
	return err
}

// networkManager is a way in which systems set up their network.
type networkManager struct {
	name      string
	programs  []string
	unit      string
	configure func(*root, []*device)
}

// networkManagers is in order of preference: netplan drives one of the others, and systemd-networkd comes unasked.
var networkManagers = []networkManager{
	{"netplan", []string{"/usr/sbin/netplan", "/usr/lib/systemd/system-generators/netplan"}, "", configureNetplan},
	{"NetworkManager", []string{"/usr/sbin/NetworkManager"}, "NetworkManager.service", configureNM},
	{"ifupdown", []string{"/usr/sbin/ifquery", "/sbin/ifquery"}, "networking.service", configureIfupdown},
	{"systemd-networkd", networkdPrograms, "systemd-networkd.service", configureNetworkd},
}

// chooseManager takes the one that the image starts, or else the last that it has.
func chooseManager(r *root, wanted string) (chosen networkManager) {
	for _, m := range networkManagers {
		if r.has(m.programs...) && (wanted == "" || wanted == m.name) {
			if chosen = m; m.unit == "" || r.enabled(m.unit) {
				break
			}
		}
	}
	return chosen
}

func configureNetwork(r *root, c Config, bootMAC string) {
	all, err := devices(c.Links, bootMAC)
	manager := chooseManager(r, c.NetworkManager)
	if manager.name == "" {
		err = fmt.Errorf("the image has no network manager %q; add its package, or remove network.manager", c.NetworkManager)
	}
	if r.do(func() error { return err }); r.err != nil {
		return
	}
	if manager.configure(r, all); manager.unit != "" {
		r.enable(manager.unit)
	}
	if slices.ContainsFunc(all, func(d *device) bool { return d.ipoib != "" }) {
		r.write("/etc/modules-load.d/deployer-ipoib.conf", 0o644, "ib_ipoib\n")
		// The site knows ports by the kernel's names, which every image can keep.
		r.write(networkdDir+"00-deployer-ipoib.link", 0o644, "[Match]\nType=infiniband\n\n[Link]\nNamePolicy=\n")
	}
	if len(c.DNS) > 0 {
		var resolv []string
		if c.Domain != "" {
			resolv = append(resolv, "search "+c.Domain)
		}
		for _, server := range c.DNS {
			resolv = append(resolv, "nameserver "+server.String())
		}
		r.write("/etc/resolv.conf", 0o644, lines(resolv))
	}
	r.create(HostsFile, 0o644, Hosts(r.read(HostsFile), []Peer{{Name: c.Hostname, Domain: c.Domain, Addr: c.Links[0].Addr.Addr()}}))
}

// text gathers the lines of a file.
type text struct{ strings.Builder }

func (t *text) add(format string, args ...any) { fmt.Fprintf(t, format+"\n", args...) }
