package site

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Timeouts are the deadlines of the steps that a node goes through.
type Timeouts struct {
	Power       time.Duration // for the BMC to change the power state
	Firmware    time.Duration // from power-on until the DHCP request
	Agent       time.Duration // from the DHCP request until the agent enrols
	Stall       time.Duration // without progress while writing
	Kexec       time.Duration // from kexec until SSH answers
	Boot        time.Duration // from power-on until SSH answers
	Postinstall time.Duration // for each of an environment's scripts
	Snapshot    time.Duration // for one that is taken on release
}

type timeoutsBlock struct {
	Power       *hcl.Attribute `hcl:"power"`
	Firmware    *hcl.Attribute `hcl:"firmware"`
	Agent       *hcl.Attribute `hcl:"agent"`
	Stall       *hcl.Attribute `hcl:"stall"`
	Kexec       *hcl.Attribute `hcl:"kexec"`
	Boot        *hcl.Attribute `hcl:"boot"`
	Postinstall *hcl.Attribute `hcl:"postinstall"`
	Snapshot    *hcl.Attribute `hcl:"snapshot"`
}

func (b *timeoutsBlock) decode(d *hclfile.Decoder) Timeouts {
	if b == nil {
		b = &timeoutsBlock{}
	}
	return Timeouts{
		Power:       durationOr(d.Optional(b.Power), 2*time.Minute),
		Firmware:    durationOr(d.Optional(b.Firmware), 10*time.Minute),
		Agent:       durationOr(d.Optional(b.Agent), 5*time.Minute),
		Stall:       durationOr(d.Optional(b.Stall), 2*time.Minute),
		Kexec:       durationOr(d.Optional(b.Kexec), 5*time.Minute),
		Boot:        durationOr(d.Optional(b.Boot), 15*time.Minute),
		Postinstall: durationOr(d.Optional(b.Postinstall), 30*time.Minute),
		Snapshot:    durationOr(d.Optional(b.Snapshot), 15*time.Minute),
	}
}
