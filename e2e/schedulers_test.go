//go:build schedulers

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/testenv/netns"
	"github.com/deployer-hpc/deployer/testenv/qemu"
	"github.com/deployer-hpc/deployer/testenv/schedulers"
)

func TestMain(m *testing.M) {
	build.Helper()
	// The schedulers live in namespaces that have no network, so all is downloaded first.
	if os.Getenv(toolsVariable) == "" {
		if err := errors.Join(buildTools(), cacheImage("debian-min")); err != nil {
			panic(err)
		}
	}
	netns.Reexec()
	defer os.RemoveAll(tool(""))
	m.Run()
}

func cacheImage(name string) error {
	env, err := environments.EvaluateShipped(name)
	if err != nil {
		return err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	built, err := build.Build(context.Background(), env.Image, build.Options{CacheDir: filepath.Join(cache, "deployer")})
	if err != nil {
		return err
	}
	return built.Close()
}

// batch is a lab of one node that belongs to a real scheduler.
type batch struct {
	*site
	cluster    *schedulers.Cluster
	alice, bob *site
}

func startBatch(t *testing.T, kind, account string, start func(testing.TB, schedulers.Config) *schedulers.Cluster) batch {
	schedulers.AddUser(t, "alice")
	schedulers.AddUser(t, "bob")
	s := startSite(t, qemu.Config{
		Nodes:     []qemu.Node{{Name: "node-1", Disks: []qemu.Disk{{Size: 1536 << 20}}}},
		ExtraSite: fmt.Sprintf("scheduler %q {\n account = %q\n nodes = \"node-1\"\n}", kind, account),
	})
	s.offer("node-1")
	hook := []string{tool("deployer"), "--server", s.Socket(), "hook"}
	b := batch{s, start(t, schedulers.Config{Nodes: []string{"node-1"}, Hook: hook}), s.as("alice"), s.as("bob")}

	var log bytes.Buffer
	poll := b.cluster.AsAccount(hook[0], append(hook[1:], kind, "poll", "--interval", "5s")...)
	poll.Stderr = &log
	s.check(poll.Start())
	t.Cleanup(func() {
		_ = errors.Join(poll.Process.Signal(os.Interrupt), poll.Wait())
		t.Logf("the poll's log:\n%s\n%s", &log, capture(exec.Command(hook[0], "--server", s.Socket(), "audit")).stdout)
	})
	return b
}

// submit queues a job that prints when it began, runs commands, prints "done", and stays.
func (b batch) submit(user *site, commands string) string {
	return b.cluster.Submit(user.user, 1, 20*time.Minute, fmt.Sprintf(`date +'began %%s%%N'
export PATH=%s:$PATH DEPLOYER_SERVER=%s XDG_CONFIG_HOME=%s
%s && echo done || echo failed
sleep 1200
`, tool(""), b.Socket(), user.work, commands))
}

// await returns when a job began, once it has run its commands.
func (b batch) await(id string) time.Time {
	b.t.Helper()
	var out string
	b.eventually("job "+id+" has run its commands", 6*time.Minute, func() bool {
		out = b.cluster.Output(id)
		return regexp.MustCompile(`(?m)^(done|failed)$`).MatchString(out)
	})
	b.t.Logf("job %s:\n%s", id, out)
	began := regexp.MustCompile(`began (\d+)`).FindStringSubmatch(out)
	if began == nil || !strings.Contains(out, "done\n") {
		b.t.Fatal("the job failed")
	}
	nanoseconds, _ := strconv.ParseInt(began[1], 10, 64)
	return time.Unix(0, nanoseconds)
}

// handOver ends one user's job in some way, and checks that the next job finds nothing of theirs.
func (b batch) handOver(from *site, end func(), to *site, commands string) (next string) {
	b.t.Helper()
	if out := from.directSSH("node-1", "cat /root/marker"); !strings.Contains(out.stdout, marker) || b.markers("node-1") < 2 {
		b.t.Fatalf("%s is not root on the node, or left no markers: %+v", from.user, out)
	}
	gate := filepath.Join(to.work, fmt.Sprint("gate", time.Now().UnixNano()))
	next = b.submit(to, fmt.Sprintf("until test -e %s; do sleep 1; done; %s", gate, commands))
	ended := time.Now()
	end()
	b.eventually("the next job runs", 6*time.Minute, func() bool { return b.cluster.Running(next) })
	if n := b.markers("node-1"); n > 0 {
		b.t.Errorf("the marker is on the disk %d times", n)
	}
	from.deployer(4, "ssh", "node-1", "true")
	b.check(os.WriteFile(gate, nil, 0o644))
	began := b.await(next)

	var actions []api.Action
	b.check(json.Unmarshal([]byte(capture(b.command(tool("deployer"), "audit", "--json")).stdout), &actions))
	if !slices.ContainsFunc(actions, func(a api.Action) bool { return a.What == "cleaned" && a.Time.After(ended) && a.Time.Before(began) }) {
		b.t.Errorf("job %s began at %s, before the node was cleaned", next, began)
	}
	// The next holder's system is up, and does not take the last one's key.
	known, err := os.ReadFile(filepath.Join(to.work, "deployer/hosts/node-1"))
	b.check(err)
	b.check(os.WriteFile(filepath.Join(from.work, "deployer/hosts/node-1"), known, 0o600))
	b.contains(from.directSSH("node-1", "true").stderr, "Permission denied")
	return next
}

func (b batch) passNodeOn() {
	commands := "deployer deploy -e debian-min && deployer exec -- " + shellescape.Quote(leaveMarkers)
	first := b.submit(b.alice, commands)
	b.await(first)
	b.bob.deployer(4, "power", "off", "-n", "node-1")
	second := b.handOver(b.alice, func() { b.cluster.Cancel(first) }, b.bob, commands)
	began := b.await(second)
	third := b.handOver(b.bob, func() { b.cluster.SetLimit(second, (time.Since(began) + 75*time.Second).Truncate(time.Minute)) }, b.alice, commands)
	b.cluster.Cancel(third)
}

func TestSlurm(t *testing.T) { startBatch(t, "slurm", "slurm", schedulers.Slurm).passNodeOn() }

func TestOAR(t *testing.T) { startBatch(t, "oar", "oar", schedulers.OAR).passNodeOn() }

func TestGridEngine(t *testing.T) {
	b := startBatch(t, "sge", "sgeadmin", schedulers.GridEngine)
	b.alice.deployer(4, "power", "status", "-n", "node-1")
	first := b.submit(b.alice, "deployer power status")
	b.await(first)
	b.alice.deployer(0, "power", "status", "-n", "node-1")
	second := b.submit(b.bob, "deployer power status")
	b.cluster.Cancel(first)
	b.await(second)
	b.alice.deployer(4, "power", "status", "-n", "node-1")
	b.cluster.Cancel(second)
}
