//go:build vm

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// TestFromNothing types no MAC address.
func TestFromNothing(t *testing.T) {
	s := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(4)})
	s.deployer(0, "env", "build", "debian-min") // which fills the cache: the lab's network leads nowhere
	s.check(s.StopServer())
	dir := filepath.Dir(s.Socket())
	file := filepath.Join(dir, "site.hcl")
	s.check(os.Remove(file))
	password, err := os.Open(filepath.Join(dir, "nodes/node-1/bmc-password"))
	s.check(err)
	defer password.Close()
	setUp := s.Command(t.Context(), tool("deployer"), "init", "--interface", "lab0", "--site", file, "--state-dir", s.work+"/state", "--server", s.Socket())
	setUp.Stdin = password
	s.expect(0, setUp)
	// The nodes share two cores.
	s.shell(`sed -i 's/^network.*/timeouts { kexec = "15m" }\n&\nchunks_from = "server"/' ` + file)
	s.check(s.StartServer(t.Context()))
	s.contains(s.deployer(0, "env", "list").stdout, "site/debian-min@1")

	blank := s.diskHash("node-2", 0)
	// In another order than that of their MAC addresses, and with one that is not there.
	out := s.deployer(3, "nodes", "discover", "--names", "compute-0-[0-107]", "--bmcs", "127.0.1.[3,1,9,4,2]")
	s.contains(out.stderr, "127.0.1.9:623: BMC 127.0.1.9 does not answer")
	s.contains(strings.Join(strings.Fields(out.stdout), " "),
		"compute-0-0 192.0.2.11 52:54:00:00:00:03 127.0.1.3:623 uefi", "compute-0-1 192.0.2.12 52:54:00:00:00:01 127.0.1.1:623 bios",
		"compute-0-2 192.0.2.13 52:54:00:00:00:04", "compute-0-3 192.0.2.14 52:54:00:00:00:02")
	if string(blank) != string(s.diskHash("node-2", 0)) {
		t.Error("a disk was written")
	}
	s.contains(s.deployer(0, "nodes", "--where", "cores == 1").stdout, "compute-0-3")

	// The site file has another board for one of them.
	s.shell("sed -i s/52:54:00:00:00:02/52:54:00:00:00:99/ " + file)
	s.deployer(0, "reload")
	s.deployer(0, "nodes", "drain", "-n", "compute-0-3", "--reason", "new board")
	s.contains(s.deployer(0, "nodes", "discover", "--replace", "compute-0-3").stdout, "compute-0-3", "52:54:00:00:00:02")
	s.deployer(0, "nodes", "resume", "-n", "compute-0-3")

	s.write("broken.hcl", "environment \"broken\" {\n image { from = \"debian-min\" }\n kernel { params = [\"rdinit=/none\", \"init=/none\"] }\n}")
	broken := strings.TrimSpace(s.deployer(0, "deploy", "-e", "broken.hcl", "-n", "compute-0-3", "--no-wait").stdout)
	s.deployer(0, "deploy", "-e", "debian-min", "-n", "compute-0-[0-2]")
	out = s.deployer(1, "wait", broken)
	s.contains(out.stderr, "Kernel panic - not syncing")
	s.deployer(0, "deploy", "-e", "debian-min", "-n", "compute-0-3")
	s.contains(s.deployer(0, "exec", "-n", "compute-0-[0-3]", "--", "hostname").stdout, "compute-0-0: compute-0-0", "compute-0-3: compute-0-3")
}
