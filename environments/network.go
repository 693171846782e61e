package environments

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

type networkBlock struct {
	MTU *hcl.Attribute `hcl:"mtu"`
}

func (b *networkBlock) decode(d *hclfile.Decoder, env *Environment) {
	env.Settings.MTU, _ = d.Optional(b.MTU).Int(checkMTU)
}

func checkMTU(mtu int) error {
	if mtu < 576 || mtu > 65535 {
		return fmt.Errorf("MTU %d is out of range; use 576 to 65535, or leave it unset for the site's", mtu)
	}
	return nil
}
