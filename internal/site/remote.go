package site

import (
	"fmt"
	"net"
	"strconv"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Remote is the API's TLS port, for callers on other machines. It is off unless Address is set.
type Remote struct {
	Address string // HOST:PORT, as callers reach it
	Listen  string
}

type remoteBlock struct {
	Address *hcl.Attribute `hcl:"address"`
	Listen  *hcl.Attribute `hcl:"listen"`
	Range   hcl.Range      `hcl:",def_range"`
}

func (b *remoteBlock) decode(d *hclfile.Decoder) (r Remote) {
	if b == nil {
		return r
	}
	r.Address, _ = d.Required(b.Address, b.Range, `address = "head.example.org:8644"`).Text(checkHostPort)
	if listen, ok := d.Optional(b.Listen).Text(checkHostPort); ok {
		r.Listen = listen
	} else {
		r.Listen = r.Address
	}
	return r
}

func checkHostPort(text string) error {
	_, port, err := net.SplitHostPort(text)
	if n, _ := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf(`%q is not HOST:PORT, such as "head.example.org:8644"`, text)
	}
	return nil
}
