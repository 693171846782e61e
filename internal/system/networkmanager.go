package system

import (
	"crypto/sha256"
	"uuid"
)

// configureNM writes key files; see nm-settings-keyfile(5).
func configureNM(r *root, devices []*device) {
	// Otherwise it asks DHCP for each other port, empties resolv.conf, and on Ubuntu leaves Ethernet alone.
	r.write("/etc/NetworkManager/conf.d/90-deployer.conf", 0o644, "[main]\nno-auto-default=*\ndns=none\n\n[keyfile]\nunmanaged-devices=none\n")
	id := func(d *device) uuid.UUID {
		sum := sha256.Sum256([]byte(d.name))
		return uuid.UUID(sum[:16])
	}
	for _, d := range devices {
		var t text
		t.add("[connection]\nid=deployer-%s\nuuid=%s\nautoconnect-priority=999\nautoconnect-retries=0", d.name, id(d))
		if d.master != nil {
			t.add("master=%s\nslave-type=bond", id(d.master))
		}
		switch {
		case d.mac != "":
			t.add("type=ethernet\n\n[ethernet]\nmac-address=%s", d.mac)
		case d.bond != "":
			t.add("type=bond\ninterface-name=%s\n\n[bond]\nmode=%s\nmiimon=100\n\n[ethernet]\ncloned-mac-address=%s", d.name, d.bond, d.ports[0].mac)
		case d.vlan != 0:
			t.add("type=vlan\ninterface-name=%s\n\n[vlan]\nid=%d\nparent=%s\n\n[ethernet]", d.name, d.vlan, id(d.parent))
		default:
			t.add("type=infiniband\ninterface-name=%s\n\n[infiniband]\ntransport-mode=%s", d.name, d.ipoib)
		}
		t.add("mtu=%d", d.mtu)
		switch {
		case d.addr.IsValid():
			t.add("\n[ipv6]\nmethod=link-local\n\n[ipv4]\nmethod=manual\naddress1=%s", d.addr)
		case d.master == nil:
			t.add("\n[ipv6]\nmethod=ignore\n\n[ipv4]\nmethod=disabled")
		}
		if d.gateway.IsValid() {
			t.add("gateway=%s", d.gateway)
		}
		r.write("/etc/NetworkManager/system-connections/deployer-"+d.name+".nmconnection", 0o600, t.String())
	}
}
