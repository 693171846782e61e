package environments

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/hclfile"
)

type fileBlock struct {
	Path    string         `hcl:"path,label"`
	Range   hcl.Range      `hcl:",def_range"`
	Content *hcl.Attribute `hcl:"content"`
	Source  *hcl.Attribute `hcl:"source"`
	Mode    *hcl.Attribute `hcl:"mode"`
	Owner   *hcl.Attribute `hcl:"owner"`
}

func decodeFiles(d *hclfile.Decoder, blocks []fileBlock) (files []build.File) {
	seen := paths{}
	for _, b := range blocks {
		f := build.File{Path: seen.add(d, b.Path, b.Range)}
		content, source := d.Optional(b.Content), d.Optional(b.Source)
		if content.IsSet() == source.IsSet() {
			d.Report(b.Range, "Invalid file", "a file has exactly one of content and source")
		}
		f.Content, _ = content.Text()
		f.Source, _ = source.Path()
		f.Mode, _ = hclfile.Parsed(d.Optional(b.Mode), ParseMode)
		f.Owner, _ = d.Optional(b.Owner).Text(CheckOwner)
		files = append(files, f)
	}
	return files
}

// paths are the labels of blocks of one kind.
type paths map[string]hcl.Range

// add returns a label in its clean form.
func (p paths) add(d *hclfile.Decoder, label string, at hcl.Range) string {
	clean := path.Clean(label)
	if err := CheckNodePath(label); err != nil {
		d.Report(at, "Invalid path", err.Error())
	} else if other, twice := p[clean]; twice {
		d.Report(at, "Duplicate path", fmt.Sprintf("%s is already at %s; remove one", clean, hclfile.Where(other)))
	}
	p[clean] = at
	return clean
}

// CheckNodePath reports whether a path can name something on a node, other than its root.
func CheckNodePath(name string) error {
	if !path.IsAbs(name) || path.Clean(name) == "/" || len(name) > 4000 || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name+"/", "/../") {
		return fmt.Errorf(`%.80q is not an absolute path on the node, such as "/opt/data"`, name)
	}
	return nil
}

// ParseMode reads permissions in octal.
func ParseMode(text string) (uint32, error) {
	mode, err := strconv.ParseUint(text, 8, 12)
	if err != nil || mode == 0 {
		return 0, errors.New(`expected permissions in octal, such as "0644"`)
	}
	return uint32(mode), nil
}

var ownerPattern = regexp.MustCompile(`^[\w.$-]+(:[\w.$-]+)?$`)

// CheckOwner reports whether text is USER[:GROUP].
func CheckOwner(text string) error {
	if !ownerPattern.MatchString(text) {
		return fmt.Errorf("%.80q is not USER or USER:GROUP", text)
	}
	return nil
}
