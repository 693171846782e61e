package tree

import (
	"archive/tar"
	"io"
	"path"
	"strings"
)

// The OCI image specification, layer.md, "Whiteouts".
const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// Stack returns the tree of a container image, given its uncompressed layers from the bottom up. It is like Scan otherwise.
func Stack(layers []*io.SectionReader) (*Archive, error) {
	a := NewArchive()
	for _, layer := range layers {
		// A whiteout hides only what is below its layer, wherever in the layer it stands.
		hider := newScanner(a, layer, layer.Size())
		if err := hider.each(func(h *tar.Header) error {
			if _, err := hider.skipContent(h); err != nil {
				return err
			}
			name, err := relative(h.Name)
			if err == nil {
				a.hide(name)
			}
			return err
		}); err != nil {
			return nil, err
		}
		adder := newScanner(a, layer, layer.Size())
		if err := adder.each(func(h *tar.Header) (err error) {
			if strings.Contains("/"+h.Name, "/"+whiteout) {
				_, err = adder.skipContent(h)
				return err
			}
			return adder.add(h)
		}); err != nil {
			return nil, err
		}
	}
	return a, a.finish()
}

// hide carries out name, if it is a whiteout. As in an overlay mount, that follows no symbolic link.
func (a *Archive) hide(name string) {
	parent, base := path.Split(name)
	hidden, ok := strings.CutPrefix(base, whiteout)
	if !ok {
		return
	}
	dir := a.root
	for next := range strings.FieldsFuncSeq(parent, func(r rune) bool { return r == '/' }) {
		if dir = dir.children[next]; dir == nil {
			return
		}
	}
	if base == opaque {
		clear(dir.children)
	}
	delete(dir.children, hidden)
}
