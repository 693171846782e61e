// Package tree defines a system's files as a canonical tar: sorted, with
// numeric owners, extended attributes, hard links and devices. The SHA-256 of
// that tar is the tree's identity.
package tree

import (
	"io/fs"
	"time"
)

// Type is the kind of an entry, as its tar type flag.
type Type byte

// The kinds of entry that a tree can hold.
const (
	File     Type = '0'
	HardLink Type = '1'
	Symlink  Type = '2'
	Char     Type = '3'
	Block    Type = '4'
	Dir      Type = '5'
	FIFO     Type = '6'
)

// Mode returns the type as package fs has it.
func (t Type) Mode() fs.FileMode {
	return map[Type]fs.FileMode{
		Dir: fs.ModeDir, Symlink: fs.ModeSymlink, FIFO: fs.ModeNamedPipe, Block: fs.ModeDevice, Char: fs.ModeDevice | fs.ModeCharDevice,
	}[t]
}

// Entry is one name in a tree.
type Entry struct {
	// Path is clean and relative ("etc/passwd"), and "." for the root. It need not be UTF-8.
	Path     string
	Type     Type
	Mode     uint32 // permission, setuid, setgid and sticky bits
	UID, GID uint32
	ModTime  time.Time
	Size     int64 // of a File
	// Link is a Symlink's target, or the Path of the earlier entry that a HardLink shares.
	Link         string
	Major, Minor uint32
	Xattrs       []Xattr // sorted by name
}

// Xattr is an extended attribute as getxattr(2) returns it. ACLs are the
// attributes system.posix_acl_access and system.posix_acl_default.
type Xattr struct {
	Name, Value string
}
