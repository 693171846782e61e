package site

import (
	"errors"
	"net/url"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Mirrors are the site's package archives. An empty URL means the distribution's own.
type Mirrors struct {
	Debian         string
	DebianSecurity string
}

type mirrorsBlock struct {
	Debian         *hcl.Attribute `hcl:"debian"`
	DebianSecurity *hcl.Attribute `hcl:"debian_security"`
}

func (b *mirrorsBlock) decode(d *hclfile.Decoder) Mirrors {
	var m Mirrors
	if b != nil {
		m.Debian, _ = d.Optional(b.Debian).Text(checkMirror)
		m.DebianSecurity, _ = d.Optional(b.DebianSecurity).Text(checkMirror)
	}
	return m
}

func checkMirror(text string) error {
	u, err := url.Parse(text)
	// A space would start the next field of a sources.list line.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsFunc(text, unicode.IsSpace) {
		return errors.New(`expected an http or https URL, such as "http://deb.debian.org/debian"`)
	}
	return nil
}
