package schedulers

import (
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

const searchPath = "/usr/local/bin:/usr/bin:/usr/sbin:/bin"

// accounts orders useradd and userdel, which give up when the other has the lock.
var accounts sync.Mutex

// AddUser makes an unprivileged user, known only inside the namespaces and until the test ends.
func AddUser(t testing.TB, name string) (home string) {
	t.Helper()
	isolate(t)
	home = SharedDir(t)
	edit := func(program string, args ...string) {
		accounts.Lock()
		defer accounts.Unlock()
		run(t, "root", program, args...)
	}
	edit("/usr/sbin/useradd", "--no-log-init", "--no-create-home", "--user-group", "--shell", "/bin/bash", "--home-dir", home, name)
	t.Cleanup(func() { edit("/usr/sbin/userdel", "--force", name) })
	own(t, name, home)
	run(t, name, "touch", ".bashrc") // OAR complains in each job's output if there is none
	return home
}

func lookup(t testing.TB, name string) (credential *syscall.Credential, home string) {
	t.Helper()
	u, err := user.Lookup(name)
	check(t, err)
	uid, err := strconv.ParseUint(u.Uid, 10, 32)
	check(t, err)
	gid, err := strconv.ParseUint(u.Gid, 10, 32)
	check(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, u.HomeDir
}

// own makes a directory, if need be, and gives it to an account.
func own(t testing.TB, account, dir string) {
	t.Helper()
	credential, _ := lookup(t, account)
	check(t, os.MkdirAll(dir, 0o755))
	check(t, os.Chown(dir, int(credential.Uid), int(credential.Gid)))
}

// AsUser returns a command that runs as a user, with a bare environment, in the home if there is one.
func AsUser(t testing.TB, account, name string, args ...string) *exec.Cmd {
	t.Helper()
	credential, home := lookup(t, account)
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	cmd.Dir = "/"
	if _, err := os.Stat(home); err == nil {
		cmd.Dir = home
	}
	cmd.Env = []string{"PATH=" + searchPath, "HOME=" + home, "PWD=" + cmd.Dir, "USER=" + account, "LOGNAME=" + account}
	return cmd
}
