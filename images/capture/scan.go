package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/ext4"
	"github.com/deployer-hpc/deployer/images/tree"
)

// original is a file of the image.
type original struct {
	*images.File
	inode    uint64
	children []string
}

type scanner struct {
	Request
	root                  string
	out                   *frameWriter
	image                 map[string]*original
	rules, exclude, empty patterns
	describer             tree.Describer

	first   map[uint64]string  // the first name of each inode that has several
	changed map[string]bool    // of those names
	content map[[32]byte]int64 // where the server finds it
	sent    int64
	newDirs []Change // that wait for a first child
	buf     []byte
	report  Report
}

// Scan answers a Request about the file system at root, under which nothing may be mounted.
// mounts are the places where the running system has others.
func Scan(root string, mounts []string, request io.Reader, answer io.Writer) error {
	q, err := readRequest(request)
	if err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	s := &scanner{
		Request: q, root: root, out: newFrameWriter(answer), buf: make([]byte, frameTarget),
		first: map[uint64]string{}, changed: map[string]bool{}, content: map[[32]byte]int64{},
	}
	s.index()
	more := Rule{Why: q.List.Why}
	for _, name := range q.List.Patterns {
		text, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return fmt.Errorf("%s says which files are deployer's own, and cannot be read: %w", name, errors.Unwrap(err))
		}
		for line := range strings.Lines(string(text)) {
			more.Patterns = append(more.Patterns, Literal(strings.TrimSuffix(line, "\n")))
		}
	}
	s.rules, s.exclude, s.empty = compile(append(q.Rules, more)...), compile(Rule{"excluded", q.Exclude}), compile(Rule{"", q.Empty})
	if _, err := s.visit("."); err != nil {
		return err
	}
	for _, p := range slices.Concat(s.rules, s.exclude) {
		if p.used {
			s.report.leaveOut(p.why, p.text)
		} else if p.why == "excluded" {
			s.report.leaveOut("excluded, but not on the node", p.text)
		}
	}
	for _, place := range mounts {
		s.report.leaveOut("other file systems", place)
	}
	return s.out.send(message{Report: &s.report})
}

func (s *scanner) index() {
	s.image = make(map[string]*original, len(s.Image))
	inode := uint64(ext4.FirstInode)
	for i := range s.Image {
		o := &original{File: &s.Image[i]}
		if s.image[o.Path] = o; o.Path == "." {
			continue
		}
		if o.Type != tree.HardLink {
			o.inode, inode = inode, inode+1
		}
		if o.Type == tree.File {
			s.content[o.Sum] = notSent
		}
		parent := s.image[path.Dir(o.Path)]
		parent.children = append(parent.children, path.Base(o.Path))
	}
}

// visit sends how a name, and all below it, differs. It tells whether the name is there only for the files of List.
func (s *scanner) visit(name string) (listed bool, _ error) {
	old, absolute := s.image[name], path.Join("/", name)
	var st unix.Stat_t
	err := unix.Lstat(s.path(name), &st)
	exists, isDir := err == nil, st.Mode&unix.S_IFMT == unix.S_IFDIR
	if !exists && old != nil {
		isDir = old.Type == tree.Dir
	}
	if p := s.exclude.match(absolute, isDir); p != nil && name != "." {
		p.used = p.used || exists
		return false, s.remove(old)
	}
	if p := s.rules.match(absolute, isDir); p != nil {
		p.used = p.used || exists && (isDir || !untouched(old, &st))
		return p.why == s.List.Why, nil
	}
	var c *Change
	if exists {
		c, err = s.examine(name, &st)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		return false, s.remove(old)
	case err != nil:
		return false, fmt.Errorf("%s: %w", images.Shown(name), err)
	case c.Type == 0:
		s.report.leaveOut("sockets", absolute)
		return false, s.remove(old)
	case c.Type == tree.Dir:
		return s.visitDir(*c, old)
	}
	if s.differs(c, old) || c.Type == tree.HardLink && s.changed[c.Link] {
		if st.Nlink > 1 {
			s.changed[name] = true
		}
		return false, s.send(*c)
	}
	return false, nil
}

func (s *scanner) path(name string) string { return filepath.Join(s.root, name) }

func (s *scanner) differs(c *Change, old *original) bool {
	return old == nil || images.Differ(old.File, &c.File).What != nil
}

// untouched tells that a file is the very one that was deployed. Its ctime was then made
// its mtime, and any change since has set the ctime to the time of that change.
func untouched(old *original, st *unix.Stat_t) bool {
	return old != nil && old.inode == st.Ino && st.Ctim == st.Mtim && old.ModTime.Equal(time.Unix(st.Mtim.Unix()))
}

func (s *scanner) examine(name string, st *unix.Stat_t) (*Change, error) {
	if target, seen := s.first[st.Ino]; seen && st.Nlink > 1 {
		return &Change{Path: name, Type: tree.HardLink, Link: target, At: notSent}, nil
	}
	e, err := s.describer.Describe(s.path(name), name, st)
	c, old := &Change{Entry: e, At: notSent}, s.image[name]
	switch {
	case err != nil || e.Type != tree.File:
	case !s.Compare && untouched(old, st) && old.Size == e.Size:
		c.Sum = old.Sum
	default:
		err = s.read(c, st)
	}
	if err == nil && st.Nlink > 1 && e.Type != tree.Dir && e.Type != 0 {
		s.first[st.Ino] = name
	}
	return c, err
}

// visitDir gives a directory a time that is the same on every node.
func (s *scanner) visitDir(c Change, old *original) (listed bool, _ error) {
	var names []string
	if wasDir := old != nil && old.Type == tree.Dir; wasDir {
		c.ModTime, names = old.ModTime, old.children
	} else {
		c.ModTime = s.image["."].ModTime
	}
	if old == nil {
		s.newDirs = append(s.newDirs, c)
	} else if s.differs(&c, old) {
		if err := s.send(c); err != nil {
			return false, err
		}
	}
	entries, err := os.ReadDir(s.path(c.Path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	slices.Sort(names)
	listed = s.empty.match("/"+c.Path, true) != nil
	for _, name := range slices.Compact(names) {
		left, err := s.visit(path.Join(c.Path, name))
		if listed = listed || left; err != nil {
			return false, err
		}
	}
	switch waits := len(s.newDirs) > 0 && old == nil; {
	case waits && listed:
		s.newDirs = s.newDirs[:len(s.newDirs)-1]
		return true, nil
	case waits:
		return false, s.send()
	}
	return false, nil
}

func (s *scanner) remove(old *original) error {
	if old == nil {
		return nil
	}
	return s.send(Change{Entry: old.Entry, Removed: true})
}

func (s *scanner) send(changes ...Change) (err error) {
	for _, c := range append(s.newDirs, changes...) {
		err = cmp.Or(err, s.out.send(message{Change: &c}))
	}
	s.newDirs = nil
	return err
}
