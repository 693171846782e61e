//go:build vm

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// TestTutorial runs the page's commands as they are, as a user who is no admin.
func TestTutorial(t *testing.T) {
	admin := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(2), ServerOnly: true, ExtraSite: `timeouts { kexec = "15m" }`})
	admin.deployer(0, "env", "build", "debian-mpi")
	admin.deployer(0, "nodes", "adopt", "-n", "node-[1-2]", "--yes")
	page, err := os.ReadFile("../docs/tutorial.md")
	admin.check(err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	user := admin.as("daemon")
	admin.expect(0, exec.Command("cp", "-r", "../examples", user.work))
	out := user.expect(0, user.command("bash", "-exc", "PATH="+tool("")+":$PATH HOME=$PWD\n"+script.String()))
	user.contains(out.stdout, "rank 1 of 2 on node-2", "node-2: 9000\n", "node-2: hello\n", "mtu: ", "/root/hello: added", "daemon/hello@1")
}
