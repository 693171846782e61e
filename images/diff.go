package images

import (
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images/tree"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// Difference is how one path differs between two trees.
type Difference struct {
	Path string   `json:"path" doc:"Absolute, and in quotes with escapes if it is not printable."`
	What []string `json:"what" doc:"added, removed, or some of: type, content, target, mode, owner, attributes, time."`
}

func (d Difference) String() string { return d.Path + ": " + strings.Join(d.What, ", ") }

// Differ compares two files of one path, either of which may be nil. The times of directories do not count.
func Differ(old, now *File) (d Difference) {
	note := func(what string, differs bool) {
		if differs {
			d.What = append(d.What, what)
		}
	}
	note("added", old == nil)
	note("removed", now == nil)
	switch {
	case now == nil:
		now = old
	case old == nil:
	case old.Type != now.Type:
		note("type", true)
	case now.Type == tree.HardLink: // the rest is its target's
		note("target", old.Link != now.Link)
	default:
		note("content", old.Sum != now.Sum || old.Major != now.Major || old.Minor != now.Minor)
		note("target", old.Link != now.Link)
		note("mode", old.Mode != now.Mode)
		note("owner", old.UID != now.UID || old.GID != now.GID)
		note("attributes", !slices.Equal(old.Xattrs, now.Xattrs))
		note("time", now.Type != tree.Dir && !old.ModTime.Equal(now.ModTime))
	}
	if d.What != nil {
		d.Path = Shown(now.Path)
	}
	return d
}

// Shown returns an entry's path as users know it.
func Shown(path string) string {
	if path == "." {
		return "/"
	}
	return usertext.Quoted("/" + path)
}

// Diff compares two indexes.
func Diff(old, now []File) (all []Difference) {
	for len(old)+len(now) > 0 {
		order := len(now) - len(old)
		if len(old) > 0 && len(now) > 0 {
			order = tree.Compare(old[0].Path, now[0].Path)
		}
		var a, b *File
		if order <= 0 {
			a, old = &old[0], old[1:]
		}
		if order >= 0 {
			b, now = &now[0], now[1:]
		}
		if d := Differ(a, b); d.What != nil {
			all = append(all, d)
		}
	}
	return all
}
