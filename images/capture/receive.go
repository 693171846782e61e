package capture

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/tree"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// Spool keeps the content that a node sends.
type Spool interface {
	io.Writer
	io.ReaderAt
}

// Result is how a system differs from its image.
type Result struct {
	Report
	Changes []Change // in the order of a tree

	image  *images.Reader
	spool  Spool
	bySum  map[[32]byte]*images.File
	edited map[string][]byte
}

// Receive reads what Scan answers.
func Receive(answer io.Reader, image *images.Reader, spool Spool) (_ *Result, err error) {
	r := &Result{image: image, spool: spool, bySum: map[[32]byte]*images.File{}, edited: map[string][]byte{}}
	for i, f := range image.Files {
		if f.Type == tree.File {
			r.bySum[f.Sum] = &image.Files[i]
		}
	}
	var data, metadata int64
	report, err := readFrames(answer, func(m message) error {
		if c := m.Change; c != nil {
			if len(r.Changes) > 0 && tree.Compare(r.Changes[len(r.Changes)-1].Path, c.Path) >= 0 || c.Extents != nil {
				return errGarbled
			}
			r.Changes, metadata = append(r.Changes, *c), metadata+int64(len(c.Path)+len(c.Link))
			for _, x := range c.Xattrs {
				metadata += int64(32 + len(x.Name) + len(x.Value))
			}
		}
		if data += int64(len(m.Data)); data > tree.MaxSize || metadata > tree.MaxMetadata || len(r.Changes) > tree.MaxEntries {
			return fmt.Errorf("the changes exceed %d GiB or %d files; exclude some", tree.MaxSize>>30, tree.MaxEntries)
		}
		if m.Data == nil {
			return nil
		}
		_, err := spool.Write(m.Data)
		return err
	})
	r.Report = report.Printable()
	return r, err
}

// Printable returns a report that is safe to show, and of a bounded length, whoever made it.
func (r Report) Printable() (safe Report) {
	text := func(s string) string { return fmt.Sprintf("%.300s", usertext.Quoted(s)) }
	for _, l := range r.LeftOut[:min(len(r.LeftOut), 20)] {
		for _, name := range l.Paths[:min(len(l.Paths), maxNamed)] {
			safe.leaveOut(text(l.Why), text(name))
		}
	}
	for _, name := range r.Torn[:min(len(r.Torn), maxNamed)] {
		safe.Torn = append(safe.Torn, text(name))
	}
	return safe
}

func (r *Result) open(c Change) (io.Reader, error) {
	if text, ok := r.edited[c.Path]; ok {
		return bytes.NewReader(text), nil
	} else if c.At >= 0 {
		return io.NewSectionReader(r.spool, c.At, c.Size), nil
	} else if f := r.bySum[c.Sum]; f != nil {
		return r.image.Content(*f), nil
	}
	return nil, errGarbled
}

// Edit passes changed files of up to 16 MiB through their functions, which also get the image's text.
// If one returns that, the file counts as unchanged. why is the reason to report.
func (r *Result) Edit(why string, edits map[string]func(now, old string) string) (err error) {
	const limit = 16 << 20
	kept := r.Changes[:0]
	for _, c := range r.Changes {
		edit, old := edits["/"+c.Path], r.image.Find(c.Path)
		if edit == nil || c.Removed || c.Type != tree.File || c.Size > limit || old != nil && old.Size > limit {
			kept = append(kept, c)
			continue
		}
		var now, before []byte
		content, err := r.open(c)
		if err == nil {
			now, err = io.ReadAll(content)
		}
		if err == nil && old != nil {
			before, err = io.ReadAll(r.image.Content(*old))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", images.Shown(c.Path), err)
		}
		text := []byte(edit(string(now), string(before)))
		if !bytes.Equal(text, now) {
			r.leaveOut(why, images.Shown(c.Path))
		}
		c.Size, c.Sum, r.edited[c.Path] = int64(len(text)), sha256.Sum256(text), text
		if bytes.Equal(text, before) && (old == nil || old.Type != tree.File || old.Mode == c.Mode && old.UID == c.UID && old.GID == c.GID) {
			continue
		}
		kept = append(kept, c)
	}
	r.Changes = kept
	return nil
}

// Differences lists the changes. One that removes a directory stands for all that was in it.
func (r *Result) Differences() (all []images.Difference) {
	for _, c := range r.Changes {
		old, now := r.image.Find(c.Path), &c.File
		if c.Removed {
			now = nil
		}
		if old == nil && now == nil {
			continue
		}
		if d := images.Differ(old, now); d.What != nil {
			all = append(all, d)
		}
	}
	return all
}

// Tree returns the image with the changes. Its kernel is the one that the node's disk would boot.
func (r *Result) Tree() (*tree.Archive, error) {
	a, err := r.image.Archive()
	if err != nil {
		return nil, err
	}
	for _, c := range r.Changes {
		if c.Removed {
			a.Remove(c.Path)
		} else if err := a.PutFrom(c.Entry, func() (io.Reader, error) { return r.open(c) }); err != nil {
			return nil, err
		}
	}
	var last tree.Entry
	for _, k := range a.Kernels() {
		e, _ := a.Lstat(k.Path)
		if k.Initrd != "" && !slices.Contains(r.image.Manifest.System.Kernels, "/boot/vmlinuz-"+k.Version) && !e.ModTime.Before(last.ModTime) {
			last = tree.Entry{Path: tree.KernelLink, Type: tree.Symlink, Link: k.Path, ModTime: e.ModTime}
		}
	}
	if last.Path == "" {
		return a, nil
	}
	return a, a.Put(last, nil)
}
