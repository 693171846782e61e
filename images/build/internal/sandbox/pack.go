package sandbox

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/tree"
)

type packer struct {
	w         *tree.Writer
	source    *source
	clamp     time.Time
	first     map[uint64]string // the first name of each inode that has several
	describer *tree.Describer
}

// pack writes the working directory as a canonical tar.
func pack(ctx context.Context, w io.Writer, s *source, clamp time.Time) error {
	buffered := bufio.NewWriterSize(w, 1<<20)
	p := packer{tree.NewWriter(buffered), s, clamp, map[uint64]string{}, &tree.Describer{}}
	if err := p.walk(ctx, "."); err != nil {
		return err
	}
	if err := p.w.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (p *packer) walk(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e, ok, err := p.describe(name)
	if err != nil {
		return fmt.Errorf("/%s: %w", name, err)
	}
	if !ok {
		return nil
	}
	if err := p.w.WriteEntry(e); err != nil {
		return err
	}
	if e.Type == tree.File {
		return p.copyContent(name)
	}
	if e.Type != tree.Dir {
		return nil
	}
	children, err := os.ReadDir(name)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := p.walk(ctx, path.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) copyContent(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer closeAll(f)
	_, err = io.Copy(p.w, f)
	return err
}

// describe returns name's entry, or false for a socket that a step left behind.
func (p *packer) describe(name string) (tree.Entry, bool, error) {
	var st unix.Stat_t
	err := unix.Lstat(name, &st)
	if err != nil {
		return tree.Entry{}, false, err
	}
	e, err := p.describer.Describe(name, name, &st)
	if err != nil {
		return e, false, err
	}
	if e.Type == 0 {
		device, ok := p.source.devices[st.Ino]
		if !ok {
			return e, false, nil
		}
		e.Type, e.Major, e.Minor = device.Type, device.Major, device.Minor
	}
	if e.Type != tree.Dir && st.Nlink > 1 {
		if target, ok := p.first[st.Ino]; ok {
			return tree.Entry{Path: name, Type: tree.HardLink, Link: target}, true, nil
		}
		p.first[st.Ino] = name
	}
	e.Xattrs = slices.DeleteFunc(e.Xattrs, func(x tree.Xattr) bool { return !settable(e.Type, x.Name) })
	return p.carryOver(e), true, nil
}

// carryOver adds the attributes that stayed behind in the source, and clamps the time of a change.
func (p *packer) carryOver(e tree.Entry) tree.Entry {
	old := p.source.entries[e.Path]
	changed := old.Type != e.Type || !old.ModTime.Equal(e.ModTime)
	if changed && e.ModTime.After(p.clamp) {
		e.ModTime = p.clamp
	}
	for _, x := range old.Xattrs {
		stale := changed && (x.Name == "security.ima" || x.Name == "security.evm") // signatures of the content
		if old.Type == e.Type && !settable(e.Type, x.Name) && !stale {
			e.Xattrs = append(e.Xattrs, x)
		}
	}
	tree.SortXattrs(e.Xattrs)
	return e
}
