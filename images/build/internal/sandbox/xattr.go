package sandbox

import (
	"strings"

	"github.com/deployer-hpc/deployer/images/tree"
)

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
