package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// GNU tar's types for a directory in an incremental dump, and for a volume label.
const (
	typeGNUDumpDir = 'D'
	typeGNULabel   = 'V'
)

// Canonicalize writes the canonical tar of the tree that Scan finds in src.
func Canonicalize(dst io.Writer, src io.ReaderAt, size int64) error {
	a, err := Scan(src, size)
	if err != nil {
		return err
	}
	_, err = a.WriteTo(dst)
	return err
}

// Scan returns the tree that extracting an uncompressed tar would give, less
// its machine identity and the attributes of other file systems than ext4.
// src must stay open and unchanged for as long as the Archive is used.
func Scan(src io.ReaderAt, size int64) (*Archive, error) {
	s := newScanner(NewArchive(), src, size)
	if err := s.each(s.add); err != nil {
		return nil, err
	}
	return s.archive, s.archive.finish()
}

func (a *Archive) finish() error {
	if err := a.resolveACLs(); err != nil {
		return err
	}
	return a.removeIdentity()
}

func newScanner(into *Archive, src io.ReaderAt, size int64) *scanner {
	s := &scanner{archive: into, src: io.NewSectionReader(src, 0, size)}
	// Seeking lets archive/tar skip content.
	s.tar = tar.NewReader(struct {
		io.Reader
		io.Seeker
	}{unending{s.src}, s.src})
	return s
}

func (s *scanner) each(take func(*tar.Header) error) error {
	for {
		h, err := s.tar.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the tar header at byte %d: %w", s.headerAt, err)
		}
		if h.Size > MaxSize {
			return entryError(h.Name, fmt.Errorf("it is larger than %d GiB", MaxSize>>30))
		}
		if err := take(h); err != nil {
			return entryError(h.Name, err)
		}
	}
}

type scanner struct {
	archive  *Archive
	src      *io.SectionReader
	tar      *tar.Reader
	headerAt int64 // where the current entry's first header starts
}

func (s *scanner) add(h *tar.Header) error {
	in, err := s.skipContent(h)
	if err != nil {
		return err
	}
	switch h.Typeflag {
	case tar.TypeXGlobalHeader, typeGNULabel:
		return nil
	case typeGNUDumpDir:
		h.Typeflag = tar.TypeDir
	}
	e, err := entryOf(h)
	if err != nil {
		return err
	}
	if e.Path, err = relative(e.Path); err != nil {
		return err
	}
	if e.Type == HardLink {
		if e.Link, err = relative(e.Link); err != nil {
			return fmt.Errorf("its link target: %w", err)
		}
	}
	e.ModTime = time.Unix(min(max(e.ModTime.Unix(), minTime), maxTime), int64(e.ModTime.Nanosecond()))
	e.Xattrs = slices.DeleteFunc(e.Xattrs, func(x Xattr) bool {
		_, ok := storedName(x.Name)
		return !ok
	})
	if len(e.Xattrs) == 0 {
		e.Xattrs = nil
	}
	for record, name := range textACLRecords {
		// The binary form, where there is one, has the exact ids.
		if text := h.PAXRecords[record]; text != "" && !e.hasXattr(name) {
			in.textACLs = append(in.textACLs, Xattr{name, text})
		}
	}
	return s.archive.add(e, in)
}

// skipContent returns an inode that can find h's content again, and notes where the next header is.
func (s *scanner) skipContent(h *tar.Header) (*inode, error) {
	src, headerAt, size := s.src, s.headerAt, h.Size
	at, err := src.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	if !isSparse(h) {
		if Type(h.Typeflag) > File && Type(h.Typeflag) <= FIFO {
			size = 0 // these have no content, whatever the header says
		}
		s.headerAt = at + size + padding(at+size)
		return &inode{open: func() (io.Reader, error) { return io.NewSectionReader(src, at, size), nil }}, nil
	}

	// archive/tar keeps the map of holes to itself, so only it can find the end or the content.
	if _, err := io.Copy(io.Discard, s.tar); err != nil {
		return nil, err
	}
	at, err = src.Seek(0, io.SeekCurrent)
	s.headerAt = at + padding(at)
	return &inode{open: func() (io.Reader, error) {
		r := tar.NewReader(io.NewSectionReader(src, headerAt, at-headerAt))
		_, err := r.Next()
		return r, err
	}}, err
}

func isSparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return h.Typeflag == tar.TypeGNUSparse
}

func relative(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", errors.New(`".." is not allowed; make the archive from inside the root directory, with tar -C`)
	}
	return path.Clean("./" + name), nil
}

// resolveACLs turns text ACLs into attributes, now that the tree's accounts are final.
func (a *Archive) resolveACLs() error {
	var names *accounts
	for e, in := range a.all() {
		for _, text := range in.textACLs {
			if names == nil {
				users, usersErr := a.readAccounts("etc/passwd")
				groups, groupsErr := a.readAccounts("etc/group")
				if err := errors.Join(usersErr, groupsErr); err != nil {
					return err
				}
				names = &accounts{users, groups}
			}
			list, err := parseACL(text.Value, *names)
			if err != nil {
				return entryError(e.Path, err)
			}
			// Three rules only repeat the mode, and Linux stores no such access ACL.
			if text.Name == DefaultACL || len(list) > 3 {
				in.Xattrs = append(in.Xattrs, Xattr{text.Name, list.encode()})
			}
		}
		in.textACLs = nil
		SortXattrs(in.Xattrs)
		if err := checkXattrs(in.Entry); err != nil {
			return entryError(e.Path, err)
		}
	}
	return nil
}

func (a *Archive) readAccounts(name string) (map[string]uint32, error) {
	file, err := a.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return parseAccounts(file), nil
}
