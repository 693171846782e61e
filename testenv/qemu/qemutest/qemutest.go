// Package qemutest runs a lab for the length of a test.
package qemutest

import (
	"os"
	"testing"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

const tailLines = 60

// Start starts a lab, which ends with the test. If the test failed, it prints
// the end of each console and of the server's log. An empty Dir means a temporary one.
func Start(t testing.TB, cfg qemu.Config) *qemu.Lab {
	t.Helper()
	if cfg.Dir == "" {
		cfg.Dir = tempDir(t)
	}
	lab, err := qemu.Up(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := lab.Down(); err != nil {
			t.Error(err)
		}
		if !t.Failed() {
			return
		}
		for _, n := range lab.Nodes() {
			t.Logf("console of %s:\n%s", n.Name, qemu.Tail(lab.Console(n.Name), tailLines))
		}
		t.Logf("server log:\n%s", qemu.Tail(lab.ServerLog(), 4*tailLines))
	})
	return lab
}

// tempDir avoids t.TempDir, whose path holds the test's name and can be too long for a socket.
func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	// Tests run commands as other users, who must reach the server's socket.
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}
