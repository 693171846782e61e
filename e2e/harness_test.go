//go:build vm || schedulers

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/qemu"
	"github.com/deployer-hpc/deployer/testenv/qemu/qemutest"
	"github.com/deployer-hpc/deployer/testenv/schedulers"
)

// toolsVariable names the directory of the programs and the boot kit under test.
const toolsVariable = "E2E_TOOLS"

func tool(name string) string { return filepath.Join(os.Getenv(toolsVariable), name) }

// buildTools makes the programs and the boot kit, where every user can read them.
func buildTools() error {
	dir, err := os.MkdirTemp("", "deployer-e2e")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(dir, 0o755), os.Setenv(toolsVariable, dir)); err != nil {
		return err
	}
	for _, argv := range [][]string{{"go", "build", "-o", dir + "/", "../cmd/..."}, {tool("deployer"), "kit", "build", "--dir", tool("kit")}} {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", argv, err, out)
		}
	}
	return nil
}

// site is a lab and a user of it.
type site struct {
	*qemu.Lab
	t    *testing.T
	work string // the user's working directory, which also holds their keys
	user string // empty for root
}

func startSite(t *testing.T, config qemu.Config) *site {
	config.Deployer, config.KitDir = tool("deployer"), tool("kit")
	return &site{qemutest.Start(t, config), t, t.TempDir(), ""}
}

// as returns the site as an unprivileged user sees it.
func (s *site) as(user string) *site {
	work := schedulers.SharedDir(s.t)
	s.expect(0, exec.Command("chown", user, work))
	return &site{s.Lab, s.t, work, user}
}

func (s *site) cache() string {
	if s.user != "" {
		return s.work
	}
	dir, _ := os.UserCacheDir()
	return dir
}

// offer makes the nodes, and debian-min, ready for users.
func (s *site) offer(nodes string) {
	s.t.Helper()
	s.deployer(0, "env", "build", "debian-min")
	s.deployer(0, "nodes", "adopt", "-n", nodes, "--yes")
}

const marker = "a holder's secret, 5d1e8b"

// leaveMarkers is a command that writes the marker in the root file system, and on the raw disk behind it.
const leaveMarkers = `echo "` + marker + `" | tee /root/marker | dd of=/dev/vda bs=1M seek=$(($(cat /sys/block/vda/size) / 2048 - 1)) conv=fsync status=none; sync`

// markers counts the marker in the file behind a node's disk.
func (s *site) markers(node string) int {
	s.t.Helper()
	disk, err := os.ReadFile(s.DiskPath(node, 0))
	s.check(err)
	return bytes.Count(disk, []byte(marker))
}

func (s *site) write(name, content string) {
	s.t.Helper()
	s.check(os.WriteFile(filepath.Join(s.work, name), []byte(content), 0o644))
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), name, args...)
	cmd.Env = os.Environ()
	if s.user != "" {
		cmd = schedulers.AsUser(s.t, s.user, name, args...)
	}
	cmd.Dir, cmd.Env = s.work, append(cmd.Env, "DEPLOYER_SERVER="+s.Socket(), "XDG_CONFIG_HOME="+s.work, "XDG_CACHE_HOME="+s.cache())
	return cmd
}

type output struct {
	stdout, stderr string
	status         int
}

func capture(cmd *exec.Cmd) output {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return output{stderr: err.Error(), status: -1}
	}
	return output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// expect runs a command, which must end with status.
func (s *site) expect(status int, cmd *exec.Cmd) output {
	s.t.Helper()
	out := capture(cmd)
	s.t.Logf("$ %s %s\n%s%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), out.stderr, out.stdout)
	if out.status != status {
		s.t.Fatalf("exit status %d, want %d", out.status, status)
	}
	return out
}

func (s *site) deployer(status int, args ...string) output {
	s.t.Helper()
	return s.expect(status, s.command(tool("deployer"), args...))
}

func (s *site) ssh(node, command string) string {
	s.t.Helper()
	return s.deployer(0, "ssh", node, command).stdout
}

func (s *site) contains(text string, wanted ...string) {
	s.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			s.t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

// eventually waits for something that takes an emulated machine a while.
func (s *site) eventually(what string, limit time.Duration, done func() bool) {
	s.t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Second) {
		if time.Since(start) > limit {
			s.t.Fatalf("gave up after %s waiting until %s", limit, what)
		}
	}
}

// directSSH logs in over the lab's network, without the server, trusting the host key that `deployer ssh` last saved.
func (s *site) directSSH(node, command string) output {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	return capture(s.Command(ctx, "ssh", "-F", "/dev/null", "-i", filepath.Join(s.work, "deployer/id_ed25519"),
		"-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "StrictHostKeyChecking=yes", "-o", "HostKeyAlias="+node,
		"-o", "UserKnownHostsFile="+filepath.Join(s.work, "deployer/hosts", node), "root@"+s.Addr(node).String(), command))
}

// awaitBoot returns the output of a command once the node runs it.
func (s *site) awaitBoot(node, command string) string {
	s.t.Helper()
	var out output
	s.eventually(node+" is up", 5*time.Minute, func() bool {
		out = s.directSSH(node, command)
		return out.status == 0
	})
	return out.stdout
}
