package tree

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The attributes that hold POSIX ACLs.
const (
	AccessACL  = "system.posix_acl_access"
	DefaultACL = "system.posix_acl_default"
)

// From linux/posix_acl.h and linux/posix_acl_xattr.h.
const (
	aclVersion = 2
	aclNoID    = math.MaxUint32

	aclOwner      = 0x01
	aclNamedUser  = 0x02
	aclGroup      = 0x04
	aclNamedGroup = 0x08
	aclMask       = 0x10
	aclOther      = 0x20

	aclBase  = aclOwner | aclGroup | aclOther
	aclNamed = aclNamedUser | aclNamedGroup
)

// textACLRecords maps the PAX records that hold ACLs as text to their attributes.
var textACLRecords = map[string]string{"SCHILY.acl.access": AccessACL, "SCHILY.acl.default": DefaultACL}

type aclRule struct {
	tag, perm uint16
	id        uint32
}

type acl []aclRule

func decodeACL(value string) (acl, error) {
	b, le := []byte(value), binary.LittleEndian
	if len(b)%8 != 4 || le.Uint32(b) != aclVersion {
		return nil, errors.New("not a version 2 ACL")
	}
	var list acl
	for rule := range slices.Chunk(b[4:], 8) {
		list = append(list, aclRule{le.Uint16(rule), le.Uint16(rule[2:]), le.Uint32(rule[4:])})
	}
	return list, list.check()
}

func (list acl) encode() string {
	le := binary.LittleEndian
	b := le.AppendUint32(nil, aclVersion)
	for _, r := range list {
		b = le.AppendUint32(le.AppendUint16(le.AppendUint16(b, r.tag), r.perm), r.id)
	}
	return string(b)
}

// check follows the kernel's posix_acl_valid.
func (list acl) check() error {
	var tags, last uint16
	for _, r := range list {
		known := r.tag != 0 && r.tag <= aclOther && r.tag&(r.tag-1) == 0
		if !known || r.perm > 7 || r.tag < last || r.tag == last && r.tag&aclNamed == 0 {
			return errors.New("the ACL has an unknown, repeated or misplaced rule")
		}
		tags, last = tags|r.tag, r.tag
	}
	if tags&aclBase != aclBase || tags&aclNamed != 0 && tags&aclMask == 0 {
		return errors.New("the ACL lacks its user, group, other or mask rule")
	}
	return nil
}

// storedSize is the size on ext4, where only named rules have an id.
func (list acl) storedSize() int {
	size := 4 + 4*len(list)
	for _, r := range list {
		if r.tag&aclNamed != 0 {
			size += 4
		}
	}
	return size
}

// accounts holds the ids in a tree's /etc/passwd and /etc/group, by name.
type accounts struct {
	users, groups map[string]uint32
}

func parseAccounts(file []byte) map[string]uint32 {
	ids := map[string]uint32{}
	for line := range strings.Lines(string(file)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if _, repeated := ids[fields[0]]; repeated || len(fields) < 3 {
			continue
		}
		if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil {
			ids[fields[0]] = uint32(id)
		}
	}
	return ids
}

// parseACL reads GNU tar's form (getfacl's lines) and that of star and bsdtar
// (commas, and the numeric id as a fourth field).
func parseACL(text string, names accounts) (acl, error) {
	var list acl
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		for field := range strings.SplitSeq(line, ",") {
			if field = strings.TrimSpace(field); field == "" {
				continue
			}
			rule, err := parseACLRule(field, names)
			if err != nil {
				return nil, fmt.Errorf("ACL rule %.100q: %w", field, err)
			}
			list = append(list, rule)
		}
	}
	slices.SortFunc(list, func(a, b aclRule) int { return cmp.Or(cmp.Compare(a.tag, b.tag), cmp.Compare(a.id, b.id)) })
	return list, list.check()
}

func parseACLRule(text string, names accounts) (aclRule, error) {
	fields := strings.Split(text, ":")
	if len(fields) == 2 { // Solaris writes "mask:r-x"
		fields = []string{fields[0], "", fields[1]}
	}
	if len(fields) < 3 || len(fields) > 4 || strings.Trim(fields[2], "rwx-") != "" {
		return aclRule{}, errors.New("not of the form kind:name:rwx")
	}
	rule := aclRule{id: aclNoID}
	for bit, letter := range "xwr" {
		if strings.ContainsRune(fields[2], letter) {
			rule.perm |= 1 << bit
		}
	}
	var ids map[string]uint32
	switch kind, named := fields[0], fields[1] != ""; {
	case kind == "user" && named:
		rule.tag, ids = aclNamedUser, names.users
	case kind == "group" && named:
		rule.tag, ids = aclNamedGroup, names.groups
	case kind == "user":
		rule.tag = aclOwner
	case kind == "group":
		rule.tag = aclGroup
	case kind == "mask" && !named:
		rule.tag = aclMask
	case kind == "other" && !named:
		rule.tag = aclOther
	default:
		return aclRule{}, errors.New("unknown kind of rule")
	}
	if rule.tag&aclNamed == 0 {
		return rule, nil
	}
	who := fields[1]
	if len(fields) == 4 {
		who = fields[3]
	}
	if id, err := strconv.ParseUint(who, 10, 32); err == nil {
		rule.id = uint32(id)
	} else if id, ok := ids[who]; ok {
		rule.id = id
	} else {
		return aclRule{}, errors.New("the name is not in the tree's /etc/passwd or /etc/group; add it there, or make the archive with --xattrs, which keeps the numbers")
	}
	return rule, nil
}
