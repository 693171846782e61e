package tree

import (
	"fmt"
	"strconv"
	"strings"
)

// ParseOwner reads USER[:GROUP], names or numbers, by a system's /etc/passwd and /etc/group.
// Without a group it takes the one with the user's name, or number.
func ParseOwner(owner string, passwd, group []byte) (uid, gid uint32, err error) {
	find := func(what, name string, file []byte) (uint32, error) {
		if id, ok := parseAccounts(file)[name]; ok {
			return id, nil
		}
		id, err := strconv.ParseUint(name, 10, 32)
		if err != nil {
			return 0, fmt.Errorf("the image has no %s %q; give a number, or USER:GROUP", what, name)
		}
		return uint32(id), nil
	}
	user, team, both := strings.Cut(owner, ":")
	if !both {
		team = user
	}
	if uid, err = find("user", user, passwd); err == nil {
		gid, err = find("group", team, group)
	}
	return uid, gid, err
}
