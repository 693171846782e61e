// Package mirror says where a site gets its software, and points a system's package manager there.
package mirror

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Set is a site's mirrors and its proxy. An empty URL means the distribution's own.
type Set struct {
	Debian         string `json:"debian,omitempty"`
	DebianSecurity string `json:"debian_security,omitempty"`
	Ubuntu         string `json:"ubuntu,omitempty"`
	CentOS         string `json:"centos,omitempty"`
	Rocky          string `json:"rocky,omitempty"`
	// Registries gives, for a registry's host, the HOST[/PATH] that stands in for it.
	Registries map[string]string `json:"registries,omitempty"`
	Proxy      string            `json:"proxy,omitempty"`
	NoProxy    []string          `json:"no_proxy,omitempty"`
}

// Files are the patterns of the files that Rewrite is for.
var Files = []string{"etc/apt/sources.list", "etc/apt/sources.list.d/*", "etc/yum.repos.d/*.repo"}

// WithRepositories returns the set with another's package mirrors. The proxy and the registries stay.
func (s Set) WithRepositories(of Set) Set {
	of.Proxy, of.NoProxy, of.Registries = s.Proxy, s.NoProxy, s.Registries
	return of
}

// IsList tells whether Files has an absolute name.
func IsList(name string) bool {
	return slices.ContainsFunc(Files, func(pattern string) bool {
		ok, _ := path.Match("/"+pattern, name)
		return ok
	})
}

// Environment returns the variables by which programs find the proxy.
func (s Set) Environment() []string {
	if s.Proxy == "" {
		return nil
	}
	return []string{"http_proxy=" + s.Proxy, "https_proxy=" + s.Proxy, "no_proxy=" + strings.Join(append([]string{"localhost", "127.0.0.1"}, s.NoProxy...), ",")}
}

const centOSLink = `(?m)^metalink=https://mirrors\.centos\.org/metalink\?repo=centos-`

// Rewrite puts the mirrors in a list of repositories, in place of the distributions' own.
func (s Set) Rewrite(list string) string {
	replace := func(mirror, pattern, template string) {
		if mirror != "" {
			base := strings.ReplaceAll(strings.TrimRight(mirror, "/"), "$", "$$")
			list = regexp.MustCompile(pattern).ReplaceAllString(list, strings.Replace(template, "MIRROR", base, 1))
		}
	}
	replace(s.DebianSecurity, `https?://(?:deb|security)\.debian\.org/debian-security/?(\s)`, "MIRROR$1")
	replace(s.Debian, `https?://deb\.debian\.org/debian/?(\s)`, "MIRROR$1")
	replace(s.Ubuntu, `https?://(?:archive|security)\.ubuntu\.com/ubuntu/?(\s)`, "MIRROR$1")
	replace(s.Rocky, `(?m)^mirrorlist=.*\n#baseurl=http://dl\.rockylinux\.org/\$contentdir`, "baseurl=MIRROR")
	for _, repo := range []string{"BaseOS", "AppStream", "CRB", "HighAvailability", "NFV", "RT", "ResilientStorage"} {
		replace(s.CentOS, centOSLink+strings.ToLower(repo)+`-\$stream&.*`, "baseurl=MIRROR/$$stream/"+repo+"/$$basearch/os/")
	}
	replace(s.CentOS, centOSLink+`extras-sig-extras-common-\$stream&.*`, "baseurl=MIRROR/SIGs/$$stream/extras/$$basearch/extras-common/")
	return list
}
