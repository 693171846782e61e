package schedulers

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

const startTimeout = 90 * time.Second

// run returns the standard output of a command that must succeed.
func run(t testing.TB, account, name string, args ...string) string {
	t.Helper()
	out, err := try(t, account, name, args...)
	check(t, err)
	return out
}

func try(t testing.TB, account, name string, args ...string) (string, error) {
	t.Helper()
	cmd := AsUser(t, account, name, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// await repeats a command until it succeeds and prints want at least count times.
func (c *Cluster) await(want string, count int, account, name string, args ...string) {
	c.t.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(200 * time.Millisecond) {
		out, err := try(c.t, account, name, args...)
		if err == nil && strings.Count(out, want) >= count {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("%s did not start: %s printed %q, error %v", c.Kind, name, out, err)
		}
	}
}

// daemon returns a command for a program that stays in the foreground. It gets
// a PID namespace of its own, so that stopping it ends its jobs and helpers too.
func (c *Cluster) daemon(account string, command ...string) *exec.Cmd {
	return AsUser(c.t, "root", "unshare", slices.Concat([]string{
		"--pid", "--ipc", "--kill-child", "--mount-proc",
		"sh", "-c", `"$@"; exit`, "init", // a shell reaps orphans
		"setpriv", "--init-groups", "--reuid", account, "--regid", account,
	}, command)...)
}

// start runs a daemon until the test ends.
func (c *Cluster) start(name string, cmd *exec.Cmd) {
	c.t.Helper()
	c.startWith(name, cmd, cmd.Start)
}

func (c *Cluster) startWith(name string, cmd *exec.Cmd, start func() error) {
	c.t.Helper()
	log, err := os.Create(c.path(name + ".log"))
	check(c.t, err)
	// Through a pipe, so that Wait also waits for the descendants to let go of their ports.
	cmd.Stdout = io.MultiWriter(log)
	cmd.Stderr, cmd.Dir, cmd.WaitDelay = cmd.Stdout, "/", 10*time.Second
	check(c.t, start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have failed already
		_ = cmd.Wait()
		check(c.t, log.Close())
	})
}

// clock writes a time span as HOURS:MINUTES:SECONDS.
func clock(d time.Duration) string {
	seconds := int(d.Seconds())
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}
