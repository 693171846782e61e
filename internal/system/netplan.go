package system

import "strings"

// configureNetplan follows netplan(5). Every value is a number, an address or a checked name, so none needs quoting for YAML's sake.
func configureNetplan(r *root, devices []*device) {
	// A port's ID names the file made from it, which must sort before those of the image.
	id := func(d *device) string {
		if d.mac != "" {
			return "0-" + d.name
		}
		return d.name
	}
	var ethernets, bonds, vlans text
	for _, d := range devices {
		t := &ethernets
		switch {
		case d.mac != "":
			t.add("    %s:\n      match: {macaddress: %q}", id(d), d.mac)
		case d.bond != "":
			var ports []string
			for _, p := range d.ports {
				ports = append(ports, id(p))
			}
			t = &bonds
			t.add("    %s:\n      interfaces: [%s]\n      macaddress: %q\n      parameters: {mode: %s, mii-monitor-interval: 100}",
				d.name, strings.Join(ports, ", "), d.ports[0].mac, d.bond)
		case d.vlan != 0:
			t = &vlans
			t.add("    %s:\n      id: %d\n      link: %s", d.name, d.vlan, id(d.parent))
		default:
			t.add("    %s:\n      infiniband-mode: %s", d.name, d.ipoib)
		}
		t.add("      mtu: %d\n      accept-ra: false", d.mtu)
		if d.addr.IsValid() {
			t.add("      addresses: [%s]", d.addr)
		}
		if d.gateway.IsValid() {
			t.add("      routes: [{to: 0.0.0.0/0, via: %s}]", d.gateway)
		}
	}
	file := "network:\n  version: 2\n"
	if !r.has(networkdPrograms...) {
		file += "  renderer: NetworkManager\n"
	}
	for i, t := range []*text{&ethernets, &bonds, &vlans} {
		if t.Len() > 0 {
			file += "  " + []string{"ethernets", "bonds", "vlans"}[i] + ":\n" + t.String()
		}
	}
	r.write("/etc/netplan/90-deployer.yaml", 0o600, file)
}
