package site

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/scheduler"
)

// Scheduler is a batch scheduler. Only its jobs reserve the nodes that name it.
type Scheduler struct {
	Kind    string
	Account string        // the only caller of its hooks
	Grace   time.Duration // the longest wait for its word on a job whose limit has passed
}

type schedulerBlock struct {
	Kind    string         `hcl:"kind,label"`
	Account *hcl.Attribute `hcl:"account"`
	Nodes   *hcl.Attribute `hcl:"nodes"`
	Grace   *hcl.Attribute `hcl:"grace"`
	Range   hcl.Range      `hcl:",def_range"`
}

func decodeSchedulers(d *hclfile.Decoder, blocks []schedulerBlock, s *Site) {
	s.Schedulers = map[string]*Scheduler{}
	for _, b := range blocks {
		kind := strings.ToLower(b.Kind)
		if !slices.Contains(scheduler.Kinds, kind) || s.Schedulers[kind] != nil {
			d.Report(b.Range, "Invalid scheduler", "there may be one block for each of "+strings.Join(scheduler.Kinds, ", "))
			continue
		}
		sch := &Scheduler{Kind: kind, Grace: durationOr(d.Optional(b.Grace), 5*time.Minute)}
		sch.Account, _ = d.Required(b.Account, b.Range, `account = "slurm"`).Text(checkAccount)
		s.Schedulers[kind] = sch
		d.Required(b.Nodes, b.Range, `nodes = "node-[1-4]"`).Text(func(set string) error { return s.assign(set, sch) })
	}
}

func (s *Site) assign(set string, to *Scheduler) error {
	names, err := nodeset.Expand(set)
	for _, name := range names {
		switch n, ok := s.Node(name); {
		case !ok:
			return fmt.Errorf("%s is in no nodes block", name)
		case strings.Contains(name, "."):
			return fmt.Errorf("%s has a dot in its name, but a scheduler's host is matched by its first label; rename the node", name)
		case n.Scheduler != nil && n.Scheduler != to:
			return fmt.Errorf("%s belongs to %s already; a node can have one scheduler", name, n.Scheduler.Kind)
		default:
			n.Scheduler = to
		}
	}
	return err
}
