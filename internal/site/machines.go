package site

import (
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// machinesBlock lists storage and service machines, which admins can switch and watch, and nobody can deploy.
type machinesBlock struct {
	Set   string    `hcl:"set,label"`
	Range hcl.Range `hcl:",def_range"`
	BMC   bmcBlock  `hcl:"bmc,block"`
}

func (b machinesBlock) decode(d *hclfile.Decoder, inv *inventory) {
	names, err := expandNames(b.Set)
	if err != nil {
		d.Report(b.Range, "Invalid machine names", err.Error())
		return
	}
	login := b.BMC.decodeLogin(d, inv.passwordFiles)
	addresses, ok := b.BMC.decodeAddresses(d, len(names), login.Redfish)
	for i := 0; ok && i < len(names); i++ {
		if n := (&Node{Name: names[i], BMC: login}); inv.claimName(n, b.Range) {
			inv.site.Machines = append(inv.site.Machines, n)
			inv.assignBMC(n, addresses[i])
		}
	}
}

// Any finds a node, or one of Machines.
func (s *Site) Any(name string) (*Node, bool) {
	n, ok := s.byName[strings.ToLower(name)]
	return n, ok
}
