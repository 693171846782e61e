package system

// configureIfupdown follows interfaces(5). It uses ip for bonds and VLANs, whose helper packages images often lack.
func configureIfupdown(r *root, devices []*device) {
	var t text
	t.add("auto lo\niface lo inet loopback")
	for _, d := range devices {
		if d.mac != "" { // ifupdown goes by names, so the port is given one
			r.write(networkdDir+"00-deployer-"+d.name+".link", 0o644, "[Match]\nMACAddress="+d.mac+"\nType=ether\n\n[Link]\nName="+d.name+"\n")
		}
		if d.master != nil {
			continue
		}
		if t.add("\nauto %s", d.name); d.addr.IsValid() {
			t.add("iface %s inet static\n  address %s", d.name, d.addr)
		} else {
			t.add("iface %s inet manual", d.name)
		}
		if d.gateway.IsValid() {
			t.add("  gateway %s", d.gateway)
		}
		switch {
		case d.bond != "":
			t.add("  pre-up test -e /sys/class/net/%s || ip link add %[1]s type bond", d.name)
			t.add("  pre-up ip link set %s address %s type bond mode %s miimon 100", d.name, d.ports[0].mac, d.bond)
			for _, p := range d.ports {
				t.add("  pre-up ip link set %s master %s", p.name, d.name)
			}
			t.add("  post-down ip link delete %s", d.name)
		case d.vlan != 0:
			t.add("  pre-up ip link add link %s name %s type vlan id %d\n  post-down ip link delete %[2]s", d.parent.name, d.name, d.vlan)
		case d.ipoib != "":
			t.add("  pre-up echo %s >/sys/class/net/%s/mode", d.ipoib, d.name)
		}
		t.add("  pre-up ip link set %s mtu %d", d.name, d.mtu)
	}
	r.write("/etc/network/interfaces", 0o644, t.String())
}
