package deploy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/site"
)

// DiskPlan says what becomes of a node's disks. Those that are in none of its fields are not the node's.
type DiskPlan struct {
	System agentapi.Disk
	Erase  []agentapi.Disk
	Keep   []agentapi.Disk
}

// Written returns the disks whose data is lost.
func (p DiskPlan) Written() []agentapi.Disk { return append([]agentapi.Disk{p.System}, p.Erase...) }

// IDs identifies the plan's disks, and which of them are written, from one boot to the next.
func (p DiskPlan) IDs() (all, written []string) {
	for _, d := range p.Written() {
		written = append(written, d.ID())
	}
	all = slices.Clone(written)
	for _, d := range p.Keep {
		all = append(all, d.ID())
	}
	slices.Sort(all)
	slices.Sort(written)
	return all, written
}

// planDisks applies the site's rules. Only a node's single internal disk needs none.
func planDisks(disks []agentapi.Disk, rules []site.DiskRule) (DiskPlan, error) {
	use := map[string][]agentapi.Disk{}
	for _, d := range disks {
		var match *site.DiskRule
		for i, rule := range rules {
			if !matches(rule, d) {
				continue
			}
			if match != nil && match.Use != rule.Use {
				return DiskPlan{}, fmt.Errorf("disk %s matches both %q at %s and %q at %s", d, match.Use, match.Where, rule.Use, rule.Where)
			}
			match = &rules[i]
		}
		if match != nil {
			use[match.Use] = append(use[match.Use], d)
		} else if !d.External {
			use[""] = append(use[""], d)
		}
	}
	system, undecided := use["system"], use[""]
	named := slices.IndexFunc(rules, func(r site.DiskRule) bool { return r.Use == "system" })
	if len(rules) == 0 && len(undecided) == 1 {
		system, undecided = undecided, nil
	}
	switch {
	case len(disks) == 0:
		return DiskPlan{}, fmt.Errorf("no disk was found; check that its controller presents one")
	case len(system) == 0 && named >= 0:
		return DiskPlan{}, fmt.Errorf(`no disk matches disk "system" at %s; the node has %s`, rules[named].Where, listDisks(disks))
	case len(system) > 1:
		return DiskPlan{}, fmt.Errorf(`disk "system" at %s matches several disks: %s`, rules[named].Where, listDisks(system))
	case len(undecided) > 0:
		return DiskPlan{}, fmt.Errorf(`several disks, and no choice made for %s; give each a block in the site file, such as disk "system" { path = %q } ("erase" and "keep" are the other uses)`,
			listDisks(undecided), undecided[0].Path)
	case len(system) == 0:
		return DiskPlan{}, fmt.Errorf(`no system disk among %s; name one with a disk "system" block in the site file (USB and SAN disks are never implied)`, listDisks(disks))
	}
	return DiskPlan{System: system[0], Erase: use["erase"], Keep: use["keep"]}, nil
}

func matches(rule site.DiskRule, d agentapi.Disk) bool {
	for _, field := range [][2]string{{rule.Serial, d.Serial}, {rule.WWN, d.WWN}, {rule.Path, d.Path}, {rule.Model, d.Model}} {
		if field[0] == "" {
			continue
		}
		if ok, _ := path.Match(strings.ToLower(field[0]), strings.ToLower(field[1])); !ok || field[1] == "" {
			return false
		}
	}
	return true
}

func listDisks(disks []agentapi.Disk) string {
	names := make([]string, len(disks))
	for i, d := range disks {
		names[i] = d.String()
	}
	return strings.Join(names, ", ")
}
