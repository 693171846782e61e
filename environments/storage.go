package environments

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// Mount is a line of fstab.
type Mount struct {
	Path    string `json:"path"`
	Source  string `json:"source"`
	Type    string `json:"type"`
	Options string `json:"options,omitempty"`
}

// MountBlock is a Mount in a file. Sites have them too.
type MountBlock struct {
	Path    string         `hcl:"path,label"`
	Range   hcl.Range      `hcl:",def_range"`
	Source  *hcl.Attribute `hcl:"source"`
	Type    *hcl.Attribute `hcl:"type"`
	Options *hcl.Attribute `hcl:"options"`
}

// DecodeMounts evaluates mount blocks.
func DecodeMounts(d *hclfile.Decoder, blocks []MountBlock) (mounts []Mount) {
	seen := paths{}
	for _, b := range blocks {
		m, ok := Mount{Path: seen.add(d, b.Path, b.Range)}, false
		if m.Source, ok = d.Required(b.Source, b.Range, `source = "nfs.example.org:/home"`).Text(); !ok || CheckNodePath(m.Path) != nil {
			continue
		}
		m.Type, _ = d.Optional(b.Type).Text()
		m.Type = cmp.Or(m.Type, impliedType(m.Source))
		if options := d.Optional(b.Options); options.IsList() {
			m.Options = strings.Join(options.Texts(func(string) error { return nil }), ",")
		} else {
			m.Options, _ = options.Text()
		}
		if err := m.check(); err != nil {
			d.Report(b.Range, "Invalid mount", err.Error())
		}
		mounts = append(mounts, m)
	}
	return mounts
}

func impliedType(source string) string {
	switch servers, _, remote := strings.Cut(source, ":/"); {
	case remote && strings.Contains(servers, "@"): // as in 10.0.0.1@o2ib:/work
		return "lustre"
	case remote:
		return "nfs"
	}
	return "auto"
}

var typePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,31}$`)

func (m Mount) check() error {
	switch {
	case m.Source == "" || strings.ContainsAny(m.Source[:1], "#-") || strings.ContainsFunc(m.Source, unicode.IsControl):
		return fmt.Errorf(`%.80q cannot be mounted; give a source such as "nfs.example.org:/home" or "LABEL=data"`, m.Source)
	case !typePattern.MatchString(m.Type):
		return fmt.Errorf(`%.80q is not a type of file system, such as "nfs"`, m.Type)
	case strings.ContainsFunc(m.Options, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return fmt.Errorf("the options %.80q have a space; separate them with commas alone", m.Options)
	}
	return CheckNodePath(m.Path)
}

// WithMounts returns base and then more, which wins where both have a path.
func WithMounts(base, more []Mount) []Mount {
	return slices.Concat(without(base, more, func(m Mount) string { return m.Path }), more)
}

type diskBlock struct {
	Scratch *hcl.Attribute `hcl:"scratch"`
	Swap    *hcl.Attribute `hcl:"swap"`
}

func (b *diskBlock) decode(d *hclfile.Decoder, env *Environment) {
	env.Settings.Scratch = d.Optional(b.Scratch).Bool()
	swap := d.Optional(b.Swap)
	if size, ok := hclfile.Parsed(swap, usertext.Size); ok && swap.Check(checkSwap(&size)) {
		env.Settings.Swap = &size
	}
}

func checkSwap(size *int64) error {
	if *size != 0 && (*size < 1e6 || *size > 1<<40) {
		return fmt.Errorf("%d bytes of swap are out of range; use 1MB to 1TiB, or 0 for none", *size)
	}
	return nil
}
