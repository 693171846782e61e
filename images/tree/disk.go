package tree

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var typeOfMode = map[uint32]Type{
	unix.S_IFREG: File, unix.S_IFDIR: Dir, unix.S_IFLNK: Symlink, unix.S_IFIFO: FIFO, unix.S_IFCHR: Char, unix.S_IFBLK: Block,
}

// Describer makes entries of files on a disk.
type Describer struct {
	buf [64 << 10]byte // Linux's limit for an attribute, and for the list of their names
}

// Describe returns the entry, under a name, of a file whose status is st. A socket has no Type.
func (d *Describer) Describe(file, name string, st *unix.Stat_t) (e Entry, err error) {
	e = normalize(Entry{
		Path: name, Type: typeOfMode[st.Mode&unix.S_IFMT], Mode: st.Mode & 0o7777, UID: st.Uid, GID: st.Gid,
		ModTime: time.Unix(st.Mtim.Unix()), Size: st.Size, Major: unix.Major(st.Rdev), Minor: unix.Minor(st.Rdev),
	})
	if e.Type == Symlink {
		if e.Link, err = os.Readlink(file); err != nil {
			return e, err
		}
	}
	n, err := unix.Llistxattr(file, d.buf[:])
	if errors.Is(err, unix.ENOTSUP) {
		return e, nil
	} else if err != nil {
		return e, fmt.Errorf("listing its attributes: %w", err)
	}
	for attribute := range strings.SplitSeq(string(d.buf[:n]), "\x00") {
		if _, stored := storedName(attribute); !stored {
			continue
		}
		n, err := unix.Lgetxattr(file, attribute, d.buf[:])
		if err != nil {
			return e, fmt.Errorf("reading %s: %w", attribute, err)
		}
		e.Xattrs = append(e.Xattrs, Xattr{attribute, string(d.buf[:n])})
	}
	SortXattrs(e.Xattrs)
	return e, nil
}
