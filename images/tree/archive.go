package tree

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// maxSymlinks is how many links Linux follows in one path.
const maxSymlinks = 40

// Archive is a tree that can be examined and edited before it is written out.
// Its names and metadata are in memory; its content stays in the scanned tar.
// Its methods resolve symbolic links as if the tree were the root directory.
type Archive struct {
	root  *node
	usage usage // of everything that was ever added
}

// node is a name. Hard links are nodes with one inode.
type node struct {
	*inode
	children map[string]*node // of a Dir
}

type inode struct {
	Entry    // without its Path
	open     func() (io.Reader, error)
	textACLs []Xattr // until the tree's accounts are known
}

// NewArchive returns a tree with only a root directory.
func NewArchive() *Archive {
	return &Archive{root: impliedDir()}
}

func impliedDir() *node {
	return &node{&inode{Entry: normalize(Entry{Type: Dir, Mode: 0o755})}, map[string]*node{}}
}

// walk returns the node at name and its real path, following every symbolic
// link. With create, it makes directories of the names that are missing.
func (a *Archive) walk(name string, create bool) (*node, string, error) {
	nodes, names := []*node{a.root}, []string{}
	todo := strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		next, dir := todo[0], nodes[len(nodes)-1]
		todo = todo[1:]
		if dir.Type != Dir {
			return nil, "", syscall.ENOTDIR
		}
		if next == ".." && len(names) > 0 {
			nodes, names = nodes[:len(nodes)-1], names[:len(names)-1]
		}
		if next == "" || next == "." || next == ".." {
			continue
		}
		child := dir.children[next]
		if child == nil {
			if !create {
				return nil, "", fs.ErrNotExist
			}
			if err := a.usage.add(Entry{Path: next}); err != nil {
				return nil, "", err
			}
			child = impliedDir()
			dir.children[next] = child
		}
		if child.Type != Symlink {
			nodes, names = append(nodes, child), append(names, next)
			continue
		}
		if links++; links > maxSymlinks {
			return nil, "", syscall.ELOOP
		}
		if path.IsAbs(child.Link) {
			nodes, names = nodes[:1], names[:0]
		}
		todo = append(strings.Split(child.Link, "/"), todo...)
	}
	return nodes[len(nodes)-1], path.Join(".", strings.Join(names, "/")), nil
}

// find returns the node at name, which may be a symbolic link, or nil.
func (a *Archive) find(name string) *node {
	if name == "." {
		return a.root
	}
	dir, _, err := a.walk(path.Dir(name), false)
	if err != nil {
		return nil
	}
	return dir.children[path.Base(name)]
}

// add puts e in the tree as tar would extract it.
func (a *Archive) add(e Entry, in *inode) error {
	e = normalize(e)
	if err := errors.Join(checkEntry(e), a.usage.add(e)); err != nil {
		return err
	}
	if e.Type == HardLink {
		target := a.find(e.Link)
		if target == nil || target.Type == Dir {
			return fmt.Errorf("hard link to %q, which is not an earlier file", e.Link)
		}
		in = target.inode
	} else {
		in.Entry = e
		in.Path = ""
	}
	if e.Path == "." {
		if e.Type != Dir {
			return errors.New("the root must be a directory")
		}
		a.root.inode = in
		return nil
	}
	// The final "/" makes walk insist on a directory.
	dir, dirPath, err := a.walk(path.Dir(e.Path)+"/", true)
	if err != nil {
		return fmt.Errorf("its parent: %w", err)
	}
	base := path.Base(e.Path)
	if err := checkPath(path.Join(dirPath, base)); err != nil {
		return err
	}
	n := &node{inode: in}
	if e.Type == Dir {
		n.children = map[string]*node{}
		if old := dir.children[base]; old != nil && old.Type == Dir {
			n.children = old.children
		}
	}
	dir.children[base] = n
	return nil
}

// Put adds or replaces an entry, with any missing parents. A File's size is that of content.
func (a *Archive) Put(e Entry, content []byte) error {
	e.Size = int64(len(content))
	return a.PutFrom(e, func() (io.Reader, error) { return bytes.NewReader(content), nil })
}

// PutFrom is Put for content that is read, to its end, only when it is needed.
func (a *Archive) PutFrom(e Entry, open func() (io.Reader, error)) error {
	if err := a.add(e, &inode{open: open}); err != nil {
		return entryError(e.Path, err)
	}
	return nil
}

// Remove deletes name, if it exists, and everything below it.
func (a *Archive) Remove(name string) {
	if dir, _, err := a.walk(path.Dir(name), false); err == nil {
		delete(dir.children, path.Base(name))
	}
}

// Attach makes another tree the directory with a name. The two then share it.
func (a *Archive) Attach(name string, other *Archive) error {
	dir, _, err := a.walk(path.Dir(name)+"/", true)
	if err == nil {
		dir.children[path.Base(name)] = other.root
	}
	return err
}

// Detach removes a directory, and returns it as a tree.
func (a *Archive) Detach(name string) *Archive {
	n := a.find(name)
	if a.Remove(name); n == nil || n.Type != Dir {
		return NewArchive()
	}
	return &Archive{root: n}
}

// Lstat returns the entry at name, without following a final symbolic link. It is never a HardLink.
func (a *Archive) Lstat(name string) (Entry, bool) {
	n := a.find(name)
	if n == nil {
		return Entry{}, false
	}
	return n.at(name), true
}

// Stat returns the entry that name leads to, under its real path. It is never a link.
func (a *Archive) Stat(name string) (Entry, bool) {
	n, resolved, err := a.walk(name, false)
	if err != nil {
		return Entry{}, false
	}
	return n.at(resolved), true
}

// Names returns the sorted names in a directory, or none if it is not one.
func (a *Archive) Names(dir string) []string {
	n, _, err := a.walk(dir, false)
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(n.children))
}

// Glob returns the paths that match a pattern, in which only the last name has wildcards.
func (a *Archive) Glob(pattern string) (paths []string) {
	dir, base := path.Split(pattern)
	for _, name := range a.Names(dir) {
		if ok, _ := path.Match(base, name); ok {
			paths = append(paths, dir+name)
		}
	}
	return paths
}

// FillXattr gives an attribute to each file that lacks it, unless value returns nothing.
func (a *Archive) FillXattr(name string, value func(Entry) (string, error)) error {
	for e, in := range a.all() {
		if e.Type == HardLink || e.hasXattr(name) {
			continue
		}
		v, err := value(e)
		if err != nil {
			return entryError(e.Path, err)
		}
		if v != "" {
			in.Xattrs = append(slices.Clone(in.Xattrs), Xattr{name, v})
			SortXattrs(in.Xattrs)
		}
	}
	return nil
}

// ReadFile returns the content of a small file: one of at most 16 MiB.
func (a *Archive) ReadFile(name string) ([]byte, error) {
	const limit = 16 << 20
	n, _, err := a.walk(name, false)
	if err != nil {
		return nil, entryError(name, err)
	}
	if n.Type != File || n.Size > limit {
		return nil, entryError(name, fmt.Errorf("not a regular file of at most %d MiB", limit>>20))
	}
	content, err := n.open()
	if err != nil {
		return nil, entryError(name, err)
	}
	return io.ReadAll(content)
}

func (in *inode) at(name string) Entry {
	e := in.Entry
	e.Path = name
	return e
}

// all yields the entries in canonical order, where an inode's first name holds it.
func (a *Archive) all() iter.Seq2[Entry, *inode] {
	return func(yield func(Entry, *inode) bool) {
		first := map[*inode]string{}
		var visit func(string, *node) bool
		visit = func(name string, n *node) bool {
			e := n.at(name)
			if target, ok := first[n.inode]; ok {
				e.Type, e.Link = HardLink, target
				return yield(normalize(e), n.inode)
			}
			first[n.inode] = name
			if !yield(e, n.inode) {
				return false
			}
			for _, child := range slices.Sorted(maps.Keys(n.children)) {
				if !visit(path.Join(name, child), n.children[child]) {
					return false
				}
			}
			return true
		}
		visit(".", a.root)
	}
}

// Entries returns the entries as WriteTo writes them.
func (a *Archive) Entries() []Entry {
	var entries []Entry
	for e := range a.all() {
		entries = append(entries, e)
	}
	return entries
}

// Size returns the number of bytes that WriteTo writes.
func (a *Archive) Size() int64 {
	size := int64(2 * blockSize)
	var header []byte
	for e := range a.all() {
		header = appendEntry(header[:0], e)
		size += int64(len(header)) + e.Size + padding(e.Size)
	}
	return size
}

// WriteTo writes the canonical tar.
func (a *Archive) WriteTo(dst io.Writer) (int64, error) {
	counted := &countingWriter{w: dst}
	buffered := bufio.NewWriterSize(counted, 1<<20)
	w := NewWriter(buffered)
	buf := make([]byte, 256<<10)
	for e, in := range a.all() {
		if err := w.WriteEntry(e); err != nil {
			return counted.n, err
		}
		if e.Size == 0 {
			continue
		}
		content, err := in.open()
		if err == nil {
			_, err = io.CopyBuffer(w, content, buf)
		}
		if err != nil {
			return counted.n, entryError(e.Path, err)
		}
	}
	if err := w.Close(); err != nil {
		return counted.n, err
	}
	err := buffered.Flush()
	return counted.n, err
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}
