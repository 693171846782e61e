package site

import (
	"errors"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// What a node does once it is clean.
const (
	ThenStandby = "standby"
	ThenOff     = "off"
	ThenDeploy  = "deploy"
)

// Cleaning says what is done to a node between two holders.
type Cleaning struct {
	Quick       bool // remove signatures and discard, rather than erase every byte
	Then        string
	Environment string        // to deploy or, with ThenStandby, to preload
	Hold        time.Duration // before a node is erased whose snapshot failed
}

type cleaningBlock struct {
	Erase       *hcl.Attribute `hcl:"erase"`
	Then        *hcl.Attribute `hcl:"then"`
	Environment *hcl.Attribute `hcl:"environment"`
	Hold        *hcl.Attribute `hcl:"hold"`
	Range       hcl.Range      `hcl:",def_range"`
}

func (b *cleaningBlock) decode(d *hclfile.Decoder) Cleaning {
	if b == nil {
		b = &cleaningBlock{}
	}
	c := Cleaning{
		Quick: choice(d.Optional(b.Erase), "full", "quick") == "quick",
		Then:  choice(d.Optional(b.Then), ThenStandby, ThenOff, ThenDeploy),
		Hold:  durationOr(d.Optional(b.Hold), time.Hour),
	}
	if c.Then == ThenDeploy {
		c.Environment, _ = d.Required(b.Environment, b.Range, `environment = "root/compute"`).Text()
	} else if v := d.Optional(b.Environment); v.IsSet() && c.Then == ThenOff {
		v.Check(errors.New(`it is not used with then = "off"; remove one of them`))
	} else {
		c.Environment, _ = v.Text()
	}
	return c
}
