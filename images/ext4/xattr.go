package ext4

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images/tree"
)

const (
	attrMagic       = 0xEA020000
	attrBlockHeader = 32
	inodeAttrRoom   = inodeSize - 128 - extraIsize - 4
)

// attr is an extended attribute as ext4 keeps it, with its prefix as a number.
type attr struct {
	index byte
	name  string
	value []byte
}

func convertAttrs(xattrs []tree.Xattr) ([]attr, error) {
	var attrs []attr
	for _, x := range xattrs {
		a, err := convertAttr(x)
		if err != nil {
			return nil, fmt.Errorf("attribute %q: %w", x.Name, err)
		}
		attrs = append(attrs, a)
	}
	if attrsSize(attrs) > BlockSize-attrBlockHeader {
		return nil, errors.New("its extended attributes exceed the 4 KiB that ext4 holds")
	}
	// The kernel stops searching a block at the first entry that sorts later.
	slices.SortFunc(attrs, func(a, b attr) int {
		return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	return attrs, nil
}

var (
	aclIndex    = map[string]byte{"system.posix_acl_access": 2, "system.posix_acl_default": 3}
	prefixIndex = map[string]byte{"user": 1, "trusted": 4, "security": 6, "system": 7}
)

func convertAttr(x tree.Xattr) (attr, error) {
	if index, ok := aclIndex[x.Name]; ok {
		value, err := convertACL([]byte(x.Value))
		return attr{index: index, value: value}, err
	}
	prefix, name, _ := strings.Cut(x.Name, ".")
	index, ok := prefixIndex[prefix]
	if !ok || name == "" || len(x.Name) > 255 {
		return attr{}, errors.New("not a name that Linux allows")
	}
	return attr{index, name, []byte(x.Value)}, nil
}

// convertACL rewrites the getxattr form (version 2) in the shorter one of fs/ext4/acl.h.
func convertACL(acl []byte) ([]byte, error) {
	const namedUser, namedGroup = 0x02, 0x08
	if len(acl)%8 != 4 || le.Uint32(acl) != 2 {
		return nil, errors.New("malformed ACL")
	}
	out := le.AppendUint32(nil, 1)
	for entry := range slices.Chunk(acl[4:], 8) {
		if tag := le.Uint16(entry); tag != namedUser && tag != namedGroup {
			entry = entry[:4]
		}
		out = append(out, entry...)
	}
	return out, nil
}

func attrsSize(attrs []attr) int {
	size := 4 // the list's terminator
	for _, a := range attrs {
		size += 16 + pad4(len(a.name)) + pad4(len(a.value))
	}
	return size
}

func encodeInodeAttrs(b []byte, attrs []attr) {
	le.PutUint32(b, attrMagic)
	encodeAttrs(b[4:], 0, attrs)
}

func encodeAttrBlock(attrs []attr) []byte {
	b := make([]byte, BlockSize)
	le.PutUint32(b[0:], attrMagic)
	le.PutUint32(b[4:], 1) // references
	le.PutUint32(b[8:], 1) // blocks
	encodeAttrs(b, attrBlockHeader, attrs)
	return b
}

// encodeAttrs puts entries from offset at upwards, and values from the end of b downwards.
func encodeAttrs(b []byte, at int, attrs []attr) {
	end := len(b)
	for _, a := range attrs {
		value := b[end-pad4(len(a.value)) : end]
		end -= len(value)
		copy(value, a.value)

		var hash uint32
		for _, c := range []byte(a.name) {
			hash = bits.RotateLeft32(hash, 5) ^ uint32(c)
		}
		for word := range slices.Chunk(value, 4) {
			hash = bits.RotateLeft32(hash, 16) ^ le.Uint32(word)
		}
		b[at], b[at+1] = byte(len(a.name)), a.index
		if len(value) > 0 {
			le.PutUint16(b[at+2:], uint16(end))
		}
		le.PutUint32(b[at+8:], uint32(len(a.value)))
		le.PutUint32(b[at+12:], hash)
		copy(b[at+16:], a.name)
		at += 16 + pad4(len(a.name))
	}
}
