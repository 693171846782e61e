package schedulers

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolateOnce lasts as long as the namespaces, since overlays cannot be stacked freely.
var isolateOnce = sync.OnceValue(func() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if first, _ := os.Readlink("/proc/1/exe"); first != self {
		return errors.New("not in private namespaces; call netns.Main from TestMain")
	}
	if err := overlay("/etc"); err != nil {
		return err
	}
	// With 127.0.0.1 alone, getaddrinfo takes IPv4 for absent and Slurm resolves nothing.
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.AddrReplace(lo, &netlink.Addr{IPNet: netlink.NewIPNet(net.IPv4(127, 0, 0, 2))}); err != nil {
		return fmt.Errorf("adding an address to loopback: %w", err)
	}
	return nil
})

// isolate makes /etc safe to change.
func isolate(t testing.TB) {
	t.Helper()
	check(t, isolateOnce())
}

// overlay keeps changes under dir in memory.
func overlay(dir string) (err error) {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "overlay")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(scratch)) }()
	if err := syscall.Mount("tmpfs", scratch, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting a tmpfs: %w", err)
	}
	// The overlay keeps the tmpfs alive.
	defer func() { err = errors.Join(err, syscall.Unmount(scratch, syscall.MNT_DETACH)) }()
	upper, work := filepath.Join(scratch, "upper"), filepath.Join(scratch, "work")
	owner := info.Sys().(*syscall.Stat_t)
	if err := errors.Join(
		os.Mkdir(work, 0o700), os.Mkdir(upper, 0o700),
		os.Chown(upper, int(owner.Uid), int(owner.Gid)), os.Chmod(upper, info.Mode()),
	); err != nil {
		return err
	}
	if err := syscall.Mount("overlay", dir, "overlay", 0, "lowerdir="+dir+",upperdir="+upper+",workdir="+work); err != nil {
		return fmt.Errorf("mounting an overlay on %s: %w", dir, err)
	}
	return nil
}

// shadow discards changes under the directories when the test ends.
func shadow(t testing.TB, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		check(t, overlay(dir))
		t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	}
}

// SharedDir is like t.TempDir, but every account can read it.
func SharedDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "cluster")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	return dir
}

// writeFile sets the mode whatever the umask.
func writeFile(t testing.TB, file, text string, mode fs.FileMode) {
	t.Helper()
	// A child forked meanwhile would hold the file open, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(file, []byte(text), mode))
	check(t, os.Chmod(file, mode))
}

func readFile(t testing.TB, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	return string(text)
}

// replaceFile changes an existing file until the test ends.
func replaceFile(t testing.TB, file, text string) {
	t.Helper()
	old := readFile(t, file)
	check(t, os.WriteFile(file, []byte(text), 0))
	t.Cleanup(func() { check(t, os.WriteFile(file, []byte(old), 0)) })
}
