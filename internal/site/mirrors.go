package site

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/internal/hclfile"
)

type mirrorsBlock struct {
	Debian         *hcl.Attribute `hcl:"debian"`
	DebianSecurity *hcl.Attribute `hcl:"debian_security"`
	Ubuntu         *hcl.Attribute `hcl:"ubuntu"`
	CentOS         *hcl.Attribute `hcl:"centos"`
	Rocky          *hcl.Attribute `hcl:"rocky"`
	Registries     *hcl.Attribute `hcl:"registries"`
	Proxy          *hcl.Attribute `hcl:"proxy"`
	NoProxy        *hcl.Attribute `hcl:"no_proxy"`
}

func (b *mirrorsBlock) decode(d *hclfile.Decoder) (m mirror.Set) {
	if b == nil {
		return m
	}
	address := func(attr *hcl.Attribute) string {
		text, _ := d.Optional(attr).Text(checkMirror)
		return text
	}
	m = mirror.Set{
		Debian: address(b.Debian), DebianSecurity: address(b.DebianSecurity), Ubuntu: address(b.Ubuntu),
		CentOS: address(b.CentOS), Rocky: address(b.Rocky), Proxy: address(b.Proxy),
		NoProxy: d.Optional(b.NoProxy).Texts(checkPlace), Registries: map[string]string{},
	}
	for _, entry := range d.Optional(b.Registries).Map() {
		if entry.Value.Check(checkPlace(entry.Key)) {
			m.Registries[entry.Key], _ = entry.Value.Text(checkPlace)
		}
	}
	return m
}

var place = regexp.MustCompile(`^[A-Za-z0-9.*_-]+(:[0-9]+)?(/[a-z0-9._-]+)*$`)

func checkPlace(text string) error {
	if !place.MatchString(text) {
		return fmt.Errorf("%q is not HOST[:PORT][/PATH]; leave out any scheme", text)
	}
	return nil
}

func checkMirror(text string) error {
	u, err := url.Parse(text)
	// A space would start the next field of a sources.list line.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsFunc(text, unicode.IsSpace) || strings.ContainsAny(text, `"#`) {
		return errors.New(`expected an http or https URL, such as "http://deb.debian.org/debian"`)
	}
	return nil
}
