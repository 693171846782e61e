package site

import (
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Timeouts are the deadlines of the steps that a node goes through.
type Timeouts struct {
	Power    time.Duration // for the BMC to change the power state
	Firmware time.Duration // from power-on until the DHCP request
	Agent    time.Duration // from the DHCP request until the agent enrols
	Stall    time.Duration // without progress while writing
	Kexec    time.Duration // from kexec until SSH answers
	Boot     time.Duration // from power-on until SSH answers
}

type timeoutsBlock struct {
	Power    *hcl.Attribute `hcl:"power"`
	Firmware *hcl.Attribute `hcl:"firmware"`
	Agent    *hcl.Attribute `hcl:"agent"`
	Stall    *hcl.Attribute `hcl:"stall"`
	Kexec    *hcl.Attribute `hcl:"kexec"`
	Boot     *hcl.Attribute `hcl:"boot"`
}

func (b *timeoutsBlock) decode(d *hclfile.Decoder) Timeouts {
	if b == nil {
		b = &timeoutsBlock{}
	}
	durationOr := func(attr *hcl.Attribute, fallback time.Duration) time.Duration {
		if duration, ok := parsed(d.Optional(attr), parseTimeout); ok {
			return duration
		}
		return fallback
	}
	return Timeouts{
		Power:    durationOr(b.Power, 2*time.Minute),
		Firmware: durationOr(b.Firmware, 10*time.Minute),
		Agent:    durationOr(b.Agent, 5*time.Minute),
		Stall:    durationOr(b.Stall, 2*time.Minute),
		Kexec:    durationOr(b.Kexec, 5*time.Minute),
		Boot:     durationOr(b.Boot, 15*time.Minute),
	}
}

func parseTimeout(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf(`%q is not a positive duration; give one with its unit, such as "90s" or "10m"`, text)
	}
	return duration, nil
}
