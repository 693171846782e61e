package site

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Reservations are the site's rules for them.
type Reservations struct {
	MaxLength  time.Duration
	MaxAdvance time.Duration // how far ahead one may start
	Warning    time.Duration // how long before the end the nodes are told
	// OnGrant and OnRevoke are programs to run on the server, or empty.
	OnGrant, OnRevoke string
}

type reservationsBlock struct {
	MaxLength  *hcl.Attribute `hcl:"max_length"`
	MaxAdvance *hcl.Attribute `hcl:"max_advance"`
	Warning    *hcl.Attribute `hcl:"warning"`
	OnGrant    *hcl.Attribute `hcl:"on_grant"`
	OnRevoke   *hcl.Attribute `hcl:"on_revoke"`
}

func (b *reservationsBlock) decode(d *hclfile.Decoder) Reservations {
	if b == nil {
		b = &reservationsBlock{}
	}
	const day = 24 * time.Hour
	return Reservations{
		MaxLength:  durationOr(d.Optional(b.MaxLength), 7*day),
		MaxAdvance: durationOr(d.Optional(b.MaxAdvance), 90*day),
		Warning:    durationOr(d.Optional(b.Warning), 5*time.Minute),
		OnGrant:    program(d.Optional(b.OnGrant)),
		OnRevoke:   program(d.Optional(b.OnRevoke)),
	}
}

func program(v hclfile.Value) string {
	path, ok := v.Path()
	if _, err := exec.LookPath(path); ok && err != nil {
		v.Check(fmt.Errorf("%s is not a program that can be run; check the path and its mode", path))
	}
	return path
}
