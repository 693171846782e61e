package sandbox

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/tree"
)

// maxXattr is Linux's limit for a value, and for the list of names.
const maxXattr = 64 << 10

// settable reports whether root of a user namespace can give a file this attribute.
// The others are carried over from the source, and any on the disk are the host's.
func settable(kind tree.Type, name string) bool {
	switch name {
	case tree.AccessACL:
		return kind != tree.Symlink
	case tree.DefaultACL:
		return kind == tree.Dir
	case "security.capability":
		return kind == tree.File
	}
	return strings.HasPrefix(name, "user.") && (kind == tree.File || kind == tree.Dir)
}

// readXattrs returns the settable attributes of e's file. buf has maxXattr bytes.
func readXattrs(e tree.Entry, buf []byte) ([]tree.Xattr, error) {
	n, err := unix.Llistxattr(e.Path, buf)
	if err == unix.ENOTSUP {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing its attributes: %w", err)
	}
	var xattrs []tree.Xattr
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if !settable(e.Type, name) {
			continue
		}
		n, err := unix.Lgetxattr(e.Path, name, buf)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		xattrs = append(xattrs, tree.Xattr{Name: name, Value: string(buf[:n])})
	}
	return xattrs, nil
}
