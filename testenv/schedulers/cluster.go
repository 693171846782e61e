// Package schedulers runs Debian's Slurm, OAR and Grid Engine for a test, set
// up with the files in contrib. The test must run under netns.Main, and the
// host stays as it is. One cluster of each kind can run at a time.
package schedulers

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/deployer-hpc/deployer/contrib"
)

// Config describes a cluster.
type Config struct {
	Nodes []string
	// Hook stands for "deployer hook" in the shipped scripts. The scheduler's
	// account must be able to run it, which rules out t.TempDir: see SharedDir.
	Hook []string
}

// A Cluster is a running scheduler. Its methods fail the test on any error.
// Its jobs see no file system that is mounted after it started.
type Cluster struct {
	// Kind is the scheduler's name in "deployer hook".
	Kind string
	// Account is the Unix account that runs the hooks, and should run the poll.
	Account string

	t       testing.TB
	dir     string
	dialect dialect
}

// A dialect has a scheduler's commands. Jobs write their output to the file named by their id in dir.
type dialect interface {
	submit(user string, nodes int, limit time.Duration, script, dir string) string
	cancel(id string)
	setLimit(id string, limit time.Duration)
	running(id string) bool
}

func newCluster(t testing.TB, kind, account string, config Config, packages string, programs ...string) *Cluster {
	t.Helper()
	for _, program := range programs {
		if _, err := os.Stat(program); err != nil {
			t.Fatalf("%v; install %s", err, packages)
		}
	}
	isolate(t)
	c := &Cluster{Kind: kind, Account: account, t: t, dir: SharedDir(t)}
	t.Cleanup(c.printLogs)
	check(t, os.Mkdir(c.path("jobs"), 0o755))
	check(t, os.Chmod(c.path("jobs"), 0o777|fs.ModeSticky))
	c.install(config)
	return c
}

// install copies the shipped files, changing only what a site would.
func (c *Cluster) install(config Config) {
	adapt := strings.NewReplacer(
		"/usr/local/bin/deployer hook", shellescape.QuoteCommand(config.Hook),
		"/usr/local/lib/deployer/"+c.Kind, c.dir,
		"node-[1-4]", strings.Join(config.Nodes, ","),
	)
	files, err := contrib.Schedulers.ReadDir(c.Kind)
	check(c.t, err)
	for _, file := range files {
		text, err := contrib.Schedulers.ReadFile(path.Join(c.Kind, file.Name()))
		check(c.t, err)
		writeFile(c.t, c.path(file.Name()), adapt.Replace(string(text)), 0o755)
	}
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// AsAccount returns a command that runs as the scheduler's account, with a bare environment.
func (c *Cluster) AsAccount(name string, args ...string) *exec.Cmd {
	return AsUser(c.t, c.Account, name, args...)
}

// Submit queues a deploy job that runs a shell script, in the user's home. Slurm rounds the limit up to minutes.
func (c *Cluster) Submit(user string, nodes int, limit time.Duration, script string) (id string) {
	c.t.Helper()
	dir, err := os.MkdirTemp(c.dir, "script")
	check(c.t, err)
	check(c.t, os.Chmod(dir, 0o755))
	file := filepath.Join(dir, "job")
	writeFile(c.t, file, "#!/bin/sh\n"+script+"\n", 0o755)
	return c.dialect.submit(user, nodes, limit, file, c.path("jobs"))
}

// Cancel asks the scheduler to end a job, and does not wait for that.
func (c *Cluster) Cancel(id string) { c.dialect.cancel(id) }

// SetLimit sets a running job's limit, counted from its start. OAR applies it some
// seconds later. Grid Engine shows the new limit but enforces the old one.
func (c *Cluster) SetLimit(id string, limit time.Duration) { c.dialect.setLimit(id, limit) }

// Running reports whether the job is past its prolog and has not ended.
func (c *Cluster) Running(id string) bool { return c.dialect.running(id) }

// Output returns what the job has printed so far, on both streams.
func (c *Cluster) Output(id string) string {
	c.t.Helper()
	out, err := os.ReadFile(filepath.Join(c.path("jobs"), id))
	if !os.IsNotExist(err) {
		check(c.t, err)
	}
	return string(out)
}

func (c *Cluster) printLogs() {
	if !c.t.Failed() {
		return
	}
	const tail = 4000
	for _, pattern := range []string{c.path("*.log"), c.path("jobs/*")} {
		files, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, file := range files {
			if text, err := os.ReadFile(file); err == nil && len(text) > 0 {
				c.t.Logf("end of %s:\n%s", file, text[max(0, len(text)-tail):])
			}
		}
	}
}
