//go:build vm

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// TestCrashes kills the server at six points of one reservation and its cleaning.
func TestCrashes(t *testing.T) {
	admin := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(1)})
	admin.offer("node-1")
	admin.deployer(0, "power", "off", "-n", "node-1")
	holder := admin.as("nobody")
	holder.deployer(0, "reserve", "-n", "node-1", "--for", "1h")
	holder.deployer(0, "deploy", "-e", "debian-min", "--no-wait")
	crashAt := func(step string, command ...string) {
		t.Helper()
		for start := time.Now(); !strings.Contains(capture(admin.command(tool("deployer"), command...)).stdout, step); time.Sleep(50 * time.Millisecond) {
			if time.Since(start) > 5*time.Minute {
				t.Fatal("the node never came to", step)
			}
		}
		admin.check(admin.KillServer())
		t.Log("killed at", step)
		admin.check(admin.StartServer(t.Context()))
	}
	for _, step := range []string{"firmware", "netboot", "write", "kexec"} {
		crashAt(" "+step+" ", "status", "1")
	}
	holder.deployer(0, "wait")
	holder.ssh("node-1", leaveMarkers)

	holder.deployer(0, "release")
	crashAt("", "nodes")
	crashAt("netboot", "nodes", "--json")
	admin.eventually("node-1 is clean", 5*time.Minute, func() bool { return strings.Contains(admin.deployer(0, "nodes").stdout, "standby") })
	if admin.markers("node-1") > 0 {
		t.Error("it is reported clean, and is not")
	}
}
