// Package identity finds out who a caller is.
package identity

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/api/fault"
)

// User is an account on the server's machine.
type User struct {
	Name     string
	UID, GID uint32
	Home     string
	Groups   []string // by number, since the names of directory groups may hold spaces
	Admin    bool
}

// PeerUID returns the user at the other end of a Unix socket, as the kernel vouches.
func PeerUID(conn *net.UnixConn) (uint32, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var cred *unix.Ucred
	if err := errors.Join(raw.Control(func(fd uintptr) {
		cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}), err); err != nil {
		return 0, err
	}
	return cred.Uid, nil
}

// Directory looks accounts up through getent and id, because os/user without
// cgo reads only /etc/passwd and would miss LDAP and SSSD users.
type Directory struct {
	Admins     []string
	AdminGroup string

	mu    sync.Mutex
	cache map[string]entry
}

type entry struct {
	user    User
	err     error // that there is none
	expires time.Time
}

// cacheTime is how long a change of group takes to count.
const cacheTime = 30 * time.Second

// ByUID returns the account with a user ID.
func (d *Directory) ByUID(ctx context.Context, uid uint32) (User, error) {
	return d.lookup(ctx, strconv.FormatUint(uint64(uid), 10))
}

// ByName returns the account with exactly that name.
func (d *Directory) ByName(ctx context.Context, name string) (User, error) {
	if err := CheckName(name); err != nil {
		return User{}, err
	}
	u, err := d.lookup(ctx, name)
	if fault.KindOf(err) == fault.NotFound || err == nil && u.Name != name { // getent takes "0" for root
		return User{}, fault.NotFound.Errorf("the server knows no user %q", name)
	}
	return u, err
}

// CheckName refuses what cannot be an account's name.
func CheckName(name string) error {
	if name == "" || len(name) > 256 || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(":,/", r) }) {
		return fault.Invalid.Errorf("%.80q is not a user's name", name)
	}
	return nil
}

// lookup takes a name or a numeric ID. Root and the server's own account are admins.
func (d *Directory) lookup(ctx context.Context, key string) (User, error) {
	d.mu.Lock()
	cached, ok := d.cache[key]
	d.mu.Unlock()
	if ok && time.Now().Before(cached.expires) {
		return cached.user, cached.err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	account, err := getent(ctx, "passwd", key)
	if fault.KindOf(err) == fault.NotFound {
		d.remember(key, entry{err: err})
	}
	if err != nil {
		return User{}, err
	}
	uid, err := strconv.ParseUint(account[2], 10, 32)
	if err != nil {
		return User{}, fmt.Errorf("user %q: %w", key, err)
	}
	u := User{Name: account[0], UID: uint32(uid)}
	if len(account) > 5 {
		gid, _ := strconv.ParseUint(account[3], 10, 32)
		u.GID, u.Home = uint32(gid), account[5]
	}
	u.Admin = uid == 0 || int(uid) == os.Getuid() || slices.Contains(d.Admins, u.Name)
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", u.Name).Output()
	if u.Groups = strings.Fields(string(groups)); err != nil {
		return User{}, fmt.Errorf("groups of %q: id: %w", u.Name, err)
	}
	if !u.Admin && d.AdminGroup != "" {
		id, err := GroupID(ctx, d.AdminGroup)
		if u.Admin = slices.Contains(u.Groups, id); err != nil && fault.KindOf(err) != fault.NotFound {
			return User{}, err
		}
	}
	d.remember(key, entry{user: u})
	return u, nil
}

func (d *Directory) remember(key string, e entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cache == nil || len(d.cache) > 10_000 { // anyone can ask for names
		d.cache = map[string]entry{}
	}
	e.expires = time.Now().Add(cacheTime)
	d.cache[key] = e
}

func getent(ctx context.Context, database, key string) ([]string, error) {
	out, err := exec.CommandContext(ctx, "getent", "--", database, key).Output()
	fields := strings.Split(string(out), ":")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 2 || err == nil && len(fields) < 3 {
		return nil, fault.NotFound.Errorf("the server's %s database has no %q", database, key)
	} else if err != nil {
		return nil, fmt.Errorf("look up %q: getent: %w", key, err)
	}
	return fields, nil
}

// GroupID returns a group's number.
func GroupID(ctx context.Context, name string) (string, error) {
	fields, err := getent(ctx, "group", name)
	if err != nil {
		return "", err
	}
	return fields[2], nil
}
