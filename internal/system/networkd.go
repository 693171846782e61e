package system

const networkdDir = "/etc/systemd/network/"

var networkdPrograms = []string{"/usr/lib/systemd/systemd-networkd", "/lib/systemd/systemd-networkd"}

// configureNetworkd follows systemd.network(5) and systemd.netdev(5).
func configureNetworkd(r *root, devices []*device) {
	for _, d := range devices {
		var netdev, network text
		switch {
		case d.master != nil: // which changes the port's address
			network.add("[Match]\nPermanentMACAddress=%s\nType=ether", d.mac)
		case d.mac != "": // Type excludes the VLANs over it
			network.add("[Match]\nMACAddress=%s\nType=ether", d.mac)
		default:
			network.add("[Match]\nName=%s", d.name)
		}
		switch {
		case d.bond != "":
			netdev.add("[NetDev]\nName=%s\nKind=bond\nMACAddress=%s\nMTUBytes=%d\n\n[Bond]\nMode=%s\nMIIMonitorSec=100ms", d.name, d.ports[0].mac, d.mtu, d.bond)
		case d.vlan != 0:
			netdev.add("[NetDev]\nName=%s\nKind=vlan\n\n[VLAN]\nId=%d", d.name, d.vlan)
		case d.ipoib != "":
			network.add("\n[IPoIB]\nMode=%s", d.ipoib)
		}
		network.add("\n[Link]\nMTUBytes=%d\n\n[Network]\nIPv6AcceptRA=no", d.mtu)
		if d.addr.IsValid() {
			network.add("Address=%s", d.addr)
		}
		if d.gateway.IsValid() {
			network.add("Gateway=%s", d.gateway)
		}
		if d.master != nil {
			network.add("Bond=%s", d.master.name)
		}
		for _, tagged := range d.vlans {
			network.add("VLAN=%s", tagged.name)
		}
		r.write(networkdDir+"00-deployer-"+d.name+".netdev", 0o644, netdev.String())
		r.write(networkdDir+"00-deployer-"+d.name+".network", 0o644, network.String())
	}
}
