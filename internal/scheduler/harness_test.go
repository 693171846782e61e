//go:build schedulers

package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/internal/scheduler"
	"github.com/deployer-hpc/deployer/testenv/netns"
	"github.com/deployer-hpc/deployer/testenv/schedulers"
)

// Files in a rig's directory.
const (
	socketFile = "socket"
	timesFile  = "times"    // a line for each finished hook
	skipFile   = "no-hooks" // hooks do nothing while it exists
	stallFile  = "stall"    // hooks do not return while it exists
)

// The test binary doubles as "deployer hook": hook DIR KIND EVENT ARGS...
func TestMain(m *testing.M) {
	if len(os.Args) < 5 || os.Args[1] != "hook" {
		netns.Main(m)
	}
	if err := hookMain(os.Args[2], os.Args[3], os.Args[4], os.Args[5:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1) // which the shipped scripts must hide from the scheduler
	}
}

func hookMain(dir, kind, event string, args []string) error {
	exists := func(name string) bool { _, err := os.Stat(filepath.Join(dir, name)); return err == nil }
	s, err := scheduler.New(kind, scheduler.Options{})
	if err != nil {
		return err
	}
	server := client(filepath.Join(dir, socketFile))
	if event == "poll" {
		return scheduler.Poll(context.Background(), s, server, 2*time.Second, slog.Default())
	}
	began := time.Now()
	if !exists(skipFile) {
		err = scheduler.Hook(context.Background(), s, server, event, args, os.Getenv)
	}
	times, openErr := os.OpenFile(filepath.Join(dir, timesFile), os.O_WRONLY|os.O_APPEND, 0)
	if openErr != nil {
		return openErr
	}
	_, writeErr := fmt.Fprintln(times, event, time.Since(began), err)
	for exists(stallFile) && time.Since(began) < 50*time.Second {
		time.Sleep(100 * time.Millisecond)
	}
	return errors.Join(err, writeErr, times.Close())
}

// A client reaches a Recorder through the socket that it names.
type client string

func call[Args, Reply comparable](ctx context.Context, c client, method string, args Args, reply Reply) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", string(c))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return rpc.NewClient(conn).Call("Recorder."+method, args, reply)
}

func (c client) Start(ctx context.Context, job scheduler.Job) error {
	return call(ctx, c, "Start", &job, new(bool))
}

func (c client) End(ctx context.Context, id string, restart int) error {
	return call(ctx, c, "End", &scheduler.Job{ID: id, Restart: restart}, new(bool))
}

func (c client) Await(ctx context.Context, _ time.Duration) (stamp int64, err error) {
	err = call(ctx, c, "Await", true, &stamp)
	return stamp, err
}

func (c client) Sync(ctx context.Context, report scheduler.Report) (orders scheduler.Orders, err error) {
	err = call(ctx, c, "Sync", &report, &orders)
	return orders, err
}

// A Recorder is a server that notes what it is told and orders what the test says.
type Recorder struct {
	mu sync.Mutex
	record
	hang sync.RWMutex // held by the test while the server hangs
}

type record struct {
	started, ended []scheduler.Job
	stamp          int64
	report         scheduler.Report
	orders         scheduler.Orders
}

func (r *Recorder) update(change func()) error {
	r.hang.RLock()
	defer r.hang.RUnlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	return nil
}

func (r *Recorder) Start(job scheduler.Job, _ *bool) error {
	return r.update(func() { r.started = append(r.started, job) })
}

func (r *Recorder) End(job scheduler.Job, _ *bool) error {
	return r.update(func() { r.ended = append(r.ended, job) })
}

func (r *Recorder) Await(_ bool, stamp *int64) error {
	return r.update(func() { r.stamp++; *stamp = r.stamp })
}

func (r *Recorder) Sync(report scheduler.Report, orders *scheduler.Orders) error {
	return r.update(func() { r.report, *orders = report, r.orders })
}

func (r *Recorder) snapshot() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

func (r *Recorder) order(orders scheduler.Orders) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.orders = orders
}

// A rig is a real scheduler with its hooks, its poll and a Recorder.
type rig struct {
	*schedulers.Cluster
	t      *testing.T
	server *Recorder
	dir    string
	user   string
}

var rigNodes = []string{"node-1", "node-2"}

func newRig(t *testing.T, user string, start func(testing.TB, schedulers.Config) *schedulers.Cluster) *rig {
	r := &rig{t: t, server: &Recorder{}, dir: schedulers.SharedDir(t), user: user}
	self, err := os.ReadFile("/proc/self/exe")
	r.check(err)
	r.write("deployer", self, 0o755)
	r.write(timesFile, nil, 0o666)

	server := rpc.NewServer()
	r.check(server.Register(r.server))
	listener, err := net.Listen("unix", r.path(socketFile))
	r.check(err)
	t.Cleanup(func() { _ = listener.Close() })
	r.check(os.Chmod(r.path(socketFile), 0o666))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go server.ServeConn(conn)
		}
	}()

	schedulers.AddUser(t, user)
	r.Cluster = start(t, schedulers.Config{Nodes: rigNodes, Hook: []string{r.path("deployer"), "hook", r.dir}})
	poll := r.AsAccount(r.path("deployer"), "hook", r.dir, r.Kind, "poll")
	var log strings.Builder
	poll.Env, poll.Stderr = []string{}, &log
	r.check(poll.Start())
	t.Cleanup(func() {
		_ = poll.Process.Kill()
		_ = poll.Wait()
		t.Logf("hooks:\n%s", strings.Join(r.hooks(), ""))
		if t.Failed() {
			t.Logf("poll:\n%s\nserver: %+v", &log, r.server.snapshot())
		}
	})
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name string, data []byte, mode os.FileMode) {
	r.check(os.WriteFile(r.path(name), data, mode))
	r.check(os.Chmod(r.path(name), mode))
}

// with sets one of the hooks' switches, until undo.
func (r *rig) with(file string) (undo func()) {
	r.write(file, nil, 0o644)
	return func() { r.check(os.Remove(r.path(file))) }
}

// hooks returns "EVENT DURATION ERROR" for each hook so far.
func (r *rig) hooks() []string {
	text, err := os.ReadFile(r.path(timesFile))
	r.check(err)
	return slices.Collect(strings.Lines(string(text)))
}

// run runs a command that must succeed.
func (r *rig) run(user string, command ...string) string {
	r.t.Helper()
	out, err := schedulers.AsUser(r.t, user, command[0], command[1:]...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// reported waits for a Report, begun after this call, for which holds is true.
func (r *rig) reported(what string, holds func(scheduler.Report) bool) (report scheduler.Report) {
	r.t.Helper()
	after := r.server.snapshot().stamp
	r.eventually("the poll reports "+what, func() bool {
		report = r.server.snapshot().report
		return report.Stamp > after && holds(report)
	})
	return report
}

func (r *rig) nextReport() scheduler.Report {
	r.t.Helper()
	return r.reported("again", func(scheduler.Report) bool { return true })
}

func find(jobs []scheduler.Job, id string) (scheduler.Job, bool) {
	for _, job := range slices.Backward(jobs) {
		if job.ID == id {
			return job, true
		}
	}
	return scheduler.Job{}, false
}

func (r *rig) started(id string) (job scheduler.Job) {
	r.t.Helper()
	r.eventually("job "+id+" is granted", func() (ok bool) { job, ok = find(r.server.snapshot().started, id); return ok })
	return job
}

func (r *rig) ended(id string) (job scheduler.Job) {
	r.t.Helper()
	r.eventually("job "+id+" is revoked", func() (ok bool) { job, ok = find(r.server.snapshot().ended, id); return ok })
	return job
}

func (r *rig) awaitRunning(id string) {
	r.t.Helper()
	r.eventually("job "+id+" runs", func() bool { return r.Running(id) })
}

// reopen waits until no job is left and all nodes are open.
func (r *rig) reopen() {
	r.t.Helper()
	r.server.order(scheduler.Orders{Open: rigNodes})
	r.reported("nothing", func(p scheduler.Report) bool { return len(p.Jobs)+len(p.Closed) == 0 })
	r.server.order(scheduler.Orders{})
}
