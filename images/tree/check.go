package tree

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Limits of a tree.
const (
	MaxEntries  = 5_000_000
	MaxSize     = 1 << 40 // bytes in all files, holes included
	MaxMetadata = 1 << 30 // bytes in all paths, link targets and attributes
	MaxPath     = 4095    // bytes in a path or a link target
	MaxName     = 255     // bytes in one component of a path
)

// What an ext4 inode can record.
const (
	maxMajor = 1<<12 - 1
	maxMinor = 1<<20 - 1
	minTime  = math.MinInt32
	maxTime  = minTime + 1<<34 - 1
)

// Compare gives the order of paths in a tree: depth first, and by bytes within
// a directory, as `tar --sort=name` does.
func Compare(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == ".":
		return -1
	case b == ".":
		return 1
	}
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// usage counts entries against the limits.
type usage struct {
	entries, size, metadata int64
}

func (u *usage) add(e Entry) error {
	if e.Size < 0 || e.Size > MaxSize-u.size {
		return fmt.Errorf("the tree's files exceed %d GiB", MaxSize>>30)
	}
	u.entries++
	u.size += e.Size
	u.metadata += int64(len(e.Path) + len(e.Link))
	for _, x := range e.Xattrs {
		u.metadata += int64(len(x.Name) + len(x.Value))
	}
	switch {
	case u.entries > MaxEntries:
		return fmt.Errorf("the tree has more than %d entries", MaxEntries)
	case u.metadata > MaxMetadata:
		return fmt.Errorf("the tree's names and attributes exceed %d MiB", MaxMetadata>>20)
	}
	return nil
}

// earlier is what later entries need to know of an entry.
type earlier struct {
	kind           Type
	mode, uid, gid uint32
	modTime        time.Time
}

// checker holds a sequence of entries to the rules of a tree.
type checker struct {
	usage usage
	last  string
	seen  map[string]earlier
}

// admit checks the next entry and returns its canonical form.
func (c *checker) admit(e Entry) (Entry, error) {
	e = normalize(e)
	if err := cmp.Or(checkEntry(e), c.checkPlace(e), c.usage.add(e)); err != nil {
		return Entry{}, entryError(e.Path, err)
	}
	if e.Type == HardLink {
		target := c.seen[e.Link]
		e.Mode, e.UID, e.GID, e.ModTime = target.mode, target.uid, target.gid, target.modTime
	}
	if c.seen == nil {
		c.seen = map[string]earlier{}
	}
	// A copy, since the path may be a slice of a far larger PAX header.
	c.last = strings.Clone(e.Path)
	c.seen[c.last] = earlier{e.Type, e.Mode, e.UID, e.GID, e.ModTime}
	return e, nil
}

func (c *checker) checkPlace(e Entry) error {
	if c.last == "" {
		if e.Path != "." || e.Type != Dir {
			return errors.New(`the first entry must be the directory "."`)
		}
		return nil
	}
	if _, ok := c.seen[e.Path]; ok {
		return errors.New("appears twice")
	}
	if Compare(c.last, e.Path) > 0 {
		return fmt.Errorf("is out of order: it sorts before %q", c.last)
	}
	if i := strings.LastIndexByte(e.Path, '/'); i >= 0 && c.seen[e.Path[:i]].kind != Dir {
		return errors.New("its parent is not an earlier directory")
	}
	if e.Type == HardLink {
		if target, ok := c.seen[e.Link]; !ok || target.kind == Dir || target.kind == HardLink {
			return fmt.Errorf("hard link to %q, which is not the first name of an earlier file", e.Link)
		}
	}
	return nil
}

// normalize clears the fields that mean nothing for e's type, so that one tree has one encoding.
func normalize(e Entry) Entry {
	if e.ModTime.IsZero() {
		e.ModTime = time.Unix(0, 0)
	}
	if e.Type != File {
		e.Size = 0
	}
	if e.Type != Char && e.Type != Block {
		e.Major, e.Minor = 0, 0
	}
	switch e.Type {
	case Symlink:
		e.Mode = 0o777
	case HardLink:
		e.Xattrs = nil
	default:
		e.Link = ""
	}
	return e
}

func checkEntry(e Entry) error {
	switch {
	case e.Type < File || e.Type > FIFO:
		return fmt.Errorf("tar type %q is not a file, directory, link, device or FIFO", byte(e.Type))
	case e.Mode > 0o7777:
		return fmt.Errorf("mode %#o has more than permission bits", e.Mode)
	case e.Major > maxMajor || e.Minor > maxMinor:
		return fmt.Errorf("device number %d:%d is out of range", e.Major, e.Minor)
	case e.ModTime.Unix() < minTime || e.ModTime.Unix() > maxTime:
		return errors.New("its time is outside the years 1901 to 2446")
	case e.Type == Symlink && e.Link == "":
		return errors.New("its link target is empty")
	case len(e.Link) > MaxPath:
		return fmt.Errorf("its link target is longer than %d bytes", MaxPath)
	case strings.ContainsRune(e.Path+e.Link, 0):
		return errors.New("its path or link target contains NUL")
	}
	return cmp.Or(checkPath(e.Path), checkXattrs(e))
}

func checkPath(path string) error {
	if path == "." {
		return nil
	}
	if len(path) > MaxPath {
		return fmt.Errorf("its path is longer than %d bytes", MaxPath)
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return errors.New("its path is not clean and relative")
		}
		if len(name) > MaxName {
			return fmt.Errorf("a name in its path is longer than %d bytes", MaxName)
		}
	}
	return nil
}

func entryError(path string, err error) error {
	return fmt.Errorf("entry %.300q: %w", path, err)
}
