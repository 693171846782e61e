package site

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Web is the dashboard's own port. Without one, `deployer web` passes the page on.
type Web struct {
	URL, Listen       string
	CertFile, KeyFile string
}

type webBlock struct {
	URL      *hcl.Attribute `hcl:"url"`
	Listen   *hcl.Attribute `hcl:"listen"`
	CertFile *hcl.Attribute `hcl:"cert_file"`
	KeyFile  *hcl.Attribute `hcl:"key_file"`
	Range    hcl.Range      `hcl:",def_range"`
}

func (b *webBlock) decode(d *hclfile.Decoder) (w Web) {
	if b == nil {
		return w
	}
	w.URL, _ = d.Required(b.URL, b.Range, `url = "https://head.example.org:8645"`).Text(func(text string) error {
		if u, err := url.Parse(text); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
			return errors.New(`write the scheme and the host alone, such as "https://head.example.org:8645"`)
		}
		return nil
	})
	w.URL = strings.TrimRight(w.URL, "/")
	listen, ok := d.Required(b.Listen, b.Range, `listen = ":8645"`).Text(checkHostPort)
	w.Listen = listen
	if addr, _ := netip.ParseAddrPort(listen); b.CertFile != nil || b.KeyFile != nil || ok && !addr.Addr().IsLoopback() {
		const why = ", or listen on 127.0.0.1 behind a proxy that has TLS"
		w.CertFile, _ = d.Required(b.CertFile, b.Range, `cert_file = "web.crt"`+why).Path()
		w.KeyFile, _ = d.Required(b.KeyFile, b.Range, `key_file = "web.key"`+why).Path()
	}
	return w
}
