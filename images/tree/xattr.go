package tree

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

const (
	schilyXattr     = "SCHILY.xattr."
	libarchiveXattr = "LIBARCHIVE.xattr."
	redHatLabel     = "RHT.security.selinux"

	// An ext4 attribute block, less its header and the end mark of its list.
	xattrRoom = 4096 - 32 - 4
	// The fixed part of each attribute there.
	xattrOverhead = 16
)

// A PAX keyword ends at "=", so GNU tar escapes it.
var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=")
)

// storedName returns the part of an attribute's name that ext4 spells out, and
// whether ext4 has such attributes at all.
func storedName(name string) (string, bool) {
	if name == AccessACL || name == DefaultACL {
		return "", true
	}
	space, rest, _ := strings.Cut(name, ".")
	return rest, rest != "" && (space == "user" || space == "trusted" || space == "security")
}

func checkXattrs(e Entry) error {
	used := 0
	for i, x := range e.Xattrs {
		name, ok := storedName(x.Name)
		if !ok || len(x.Name) > MaxName || strings.ContainsRune(x.Name, 0) {
			return fmt.Errorf("ext4 cannot hold an attribute named %.300q", x.Name)
		}
		if i > 0 && e.Xattrs[i-1].Name >= x.Name {
			return errors.New("its attributes are repeated or not sorted by name")
		}
		size := len(x.Value)
		if x.Name == AccessACL || x.Name == DefaultACL {
			list, err := decodeACL(x.Value)
			if err != nil {
				return fmt.Errorf("%s: %w", x.Name, err)
			}
			size = list.storedSize()
		}
		used += xattrOverhead + (len(name)+3)&^3 + (size+3)&^3
	}
	if used > xattrRoom {
		return errors.New("its extended attributes exceed the 4 KiB block that ext4 has for them")
	}
	return nil
}

// paxXattrs collects attributes in the spellings of GNU tar, star and bsdtar.
func paxXattrs(records map[string]string) ([]Xattr, error) {
	values := map[string]string{}
	if label := records[redHatLabel]; label != "" {
		// libselinux stores a label with its terminator, and tar leaves that out.
		values["security.selinux"] = strings.TrimSuffix(label, "\x00") + "\x00"
	}
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if name, ok := strings.CutPrefix(key, schilyXattr); ok {
			// bsdtar writes both forms, with its own escapes in each.
			if _, twice := records[libarchiveXattr+name]; !twice {
				values[unescapeXattr.Replace(name)] = records[key]
			}
		} else if escaped, ok := strings.CutPrefix(key, libarchiveXattr); ok {
			name, nameErr := url.PathUnescape(escaped)
			value, valueErr := base64.RawStdEncoding.DecodeString(strings.TrimRight(records[key], "="))
			if nameErr != nil || valueErr != nil {
				return nil, fmt.Errorf("the record %.300q is malformed", key)
			}
			values[name] = string(value)
		}
	}
	var xattrs []Xattr
	for name, value := range values {
		xattrs = append(xattrs, Xattr{strings.Clone(name), strings.Clone(value)})
	}
	SortXattrs(xattrs)
	return xattrs, nil
}

// SortXattrs puts attributes in the order that an Entry needs.
func SortXattrs(xattrs []Xattr) {
	slices.SortFunc(xattrs, func(a, b Xattr) int { return strings.Compare(a.Name, b.Name) })
}

func (e Entry) hasXattr(name string) bool {
	return slices.ContainsFunc(e.Xattrs, func(x Xattr) bool { return x.Name == name })
}
