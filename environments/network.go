package environments

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

var networkManagers = choices{"network manager", []string{"systemd-networkd", "NetworkManager", "netplan", "ifupdown"}}

type networkBlock struct {
	MTU     *hcl.Attribute `hcl:"mtu"`
	MTUs    *hcl.Attribute `hcl:"mtus"`
	Manager *hcl.Attribute `hcl:"manager"`
}

func (b *networkBlock) decode(d *hclfile.Decoder, env *Environment) {
	env.Settings.MTU, _ = d.Optional(b.MTU).Int(checkMTU)
	for _, entry := range d.Optional(b.MTUs).Map() {
		if env.Settings.MTUs == nil {
			env.Settings.MTUs = map[string]int{}
		}
		env.Settings.MTUs[entry.Key], _ = entry.Value.Int(checkMTU)
	}
	env.Settings.NetworkManager = decodeChoice(d.Optional(b.Manager), networkManagers)
}

func checkMTU(mtu int) error {
	if mtu < 576 || mtu > 65535 {
		return fmt.Errorf("MTU %d is out of range; use 576 to 65535, or leave it unset for the site's", mtu)
	}
	return nil
}
