package deploy

import (
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/site"
)

func TestPlanDisks(t *testing.T) {
	ssd := agentapi.Disk{Name: "sdb", Serial: "S1", WWN: "naa.5000", Model: "Fast SSD"}
	hdd := agentapi.Disk{Name: "sda", Serial: "H1", Model: "Slow HDD"}
	usb := agentapi.Disk{Name: "sdc", Serial: "U1", External: true}
	type (
		disks = []agentapi.Disk
		rules = []site.DiskRule
	)
	for _, c := range []struct {
		disks disks
		rules rules
		want  string // the system disk, or a part of the error
	}{
		{disks{usb, ssd}, nil, "sdb"},
		{disks{hdd, ssd}, rules{{Use: "system", WWN: "naa.5*"}, {Use: "keep", Serial: "H1"}}, "sdb"},
		{disks{usb}, nil, "never implied"},
		{disks{usb}, rules{{Use: "system", Serial: "u1"}}, "sdc"},
		{nil, nil, "no disk was found"},
		{disks{hdd, ssd}, nil, "no choice made"},
		{disks{hdd, ssd}, rules{{Use: "system", Model: "*SSD"}}, "no choice made for sda"},
		{disks{hdd, ssd}, rules{{Use: "system", Model: "*SSD"}, {Use: "keep", Serial: "H1"}}, "sdb"},
		{disks{hdd, ssd}, rules{{Use: "system", Serial: "*1"}}, "matches several"},
		{disks{hdd, ssd}, rules{{Use: "system", Serial: "S1"}, {Use: "keep", Serial: "*"}}, "matches both"},
		{disks{hdd}, rules{{Use: "system", Serial: "S1"}}, "no disk matches"},
		{disks{hdd}, rules{{Use: "keep", Serial: "H1"}}, "no system disk"},
	} {
		plan, err := planDisks(c.disks, c.rules)
		if err == nil && plan.System.Name != c.want || err != nil && (len(c.want) == 3 || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%v with %v: got %q and %v, want %q", c.disks, c.rules, plan.System.Name, err, c.want)
		}
	}
}
