//go:build schedulers

package scheduler_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/internal/scheduler"
	"github.com/deployer-hpc/deployer/testenv/schedulers"
)

// A subject is a real scheduler, with the commands that the suite needs beyond a Cluster's.
type subject struct {
	start func(testing.TB, schedulers.Config) *schedulers.Cluster
	// drain, undrain and drained are an admin's own way to take node-1 out of service.
	drain, undrain []string
	drained        func(*rig) bool
	// array submits two tasks, with text that imitates the fields of a listing.
	array []string
	extra []scenario
}

type scenario struct {
	name string
	run  func(*rig, subject)
}

var subjects = map[string]subject{
	"slurm": {
		start:   schedulers.Slurm,
		drain:   []string{"scontrol", "update", "nodename=node-1", "state=drain", "reason=bad fan"},
		undrain: []string{"scontrol", "update", "nodename=node-1", "state=resume"},
		drained: func(r *rig) bool { return r.run("root", "sinfo", "-h", "-n", "node-1", "-o", "%E") == "bad fan" },
		array:   []string{"sbatch", "-p", "deploy", "--array=1-2", "-J", "x|0\n9|0|root|RUNNING|NONE|node-1", "-o", "/dev/null"},
		extra:   []scenario{{"shrink, suspend and requeue", slurmChanges}, {"wrong queue", wrongQueue}},
	},
	"oar": {
		start:   schedulers.OAR,
		drain:   []string{"/usr/sbin/oarnodesetting", "-h", "node-1", "--drain", "on"},
		undrain: []string{"/usr/sbin/oarnodesetting", "-h", "node-1", "--drain", "off"},
		drained: func(r *rig) bool { return strings.Contains(r.run("root", "oarnodes", "node-1"), "drain=YES") },
		array:   []string{"oarsub", "-t", "deploy", "-l", "nodes=1", "--array", "2", "--project", `x"},"owner":"root`},
		extra:   []scenario{{"best effort", oarBestEffort}},
	},
	"sge": {
		start:   schedulers.GridEngine,
		drain:   []string{"qmod", "-d", "deploy@node-1.standin"},
		undrain: []string{"qmod", "-e", "deploy@node-1.standin"},
		drained: func(r *rig) bool { return strings.Contains(r.run("root", "qstat", "-f", "-qs", "d"), "node-1") },
		array: []string{"qsub", "-q", "deploy", "-t", "1-2", "-S", "/bin/sh", "-j", "y", "-o", "/dev/null",
			"-N", "x<JB_owner>root&", "-soft", "-l", "arch=<tasks>9</tasks>"},
		extra: []scenario{{"reschedule", gridEngineReschedule}, {"wrong queue", wrongQueue}},
	},
}

// Each scenario starts and ends with no job and every node open.
var scenarios = []scenario{
	{"grant and revoke", grantAndRevoke},
	{"missed hooks", missedHooks},
	{"server down", serverDown},
	{"array tasks", arrayTasks},
}

func TestConformance(t *testing.T) {
	for kind, s := range subjects {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "user-"+kind, s.start)
			for _, sc := range slices.Concat(scenarios, s.extra) {
				began := time.Now()
				t.Log(sc.name)
				sc.run(r, s)
				r.reopen()
				t.Logf("%s took %.0f s", sc.name, time.Since(began).Seconds())
			}
			for _, line := range r.hooks() {
				if took, err := time.ParseDuration(strings.Fields(line)[1]); err != nil || took > time.Second {
					t.Errorf("hook took over a second: %s", line)
				}
			}
		})
	}
}

func (r *rig) wantJob(got scheduler.Job, limit time.Duration) {
	r.t.Helper()
	if left := time.Until(got.End); got.User != r.user || !slices.Equal(got.Nodes, rigNodes) || got.Restart != 0 ||
		left > limit+2*time.Second || left < limit-3*time.Minute {
		r.t.Fatalf("job = %+v, want %s on %s for %s", got, r.user, rigNodes, limit)
	}
}

func (r *rig) wantClosed(report scheduler.Report, nodes ...string) {
	r.t.Helper()
	if !slices.Equal(report.Closed, nodes) {
		r.t.Fatalf("closed = %s, want %s", report.Closed, nodes)
	}
}

// staysQueued gives the scheduler several rounds in which to start the job wrongly.
func (r *rig) staysQueued(id string) {
	r.t.Helper()
	for range 4 {
		_, listed := find(r.nextReport().Jobs, id)
		if _, started := find(r.server.snapshot().started, id); listed || started {
			r.t.Fatalf("job %s started on a node that should take none", id)
		}
	}
}

func noJobs(p scheduler.Report) bool { return len(p.Jobs) == 0 }

func grantAndRevoke(r *rig, s subject) {
	resume := r.with(stallFile)
	id := r.Submit(r.user, 2, 10*time.Minute, "echo hello; sleep 600")
	r.wantJob(r.started(id), 10*time.Minute)
	inProlog := r.nextReport()
	r.wantClosed(inProlog, rigNodes...)
	job, _ := find(inProlog.Jobs, id)
	r.wantJob(job, 10*time.Minute)
	resume()
	r.awaitRunning(id)
	r.eventually("the job prints", func() bool { return strings.Contains(r.Output(id), "hello") })

	// Not even the server can open a node under a job.
	r.server.order(scheduler.Orders{Open: rigNodes})
	r.SetLimit(id, time.Hour)
	r.nextReport()
	extended := r.reported("the new limit", func(p scheduler.Report) bool {
		job, _ = find(p.Jobs, id)
		return time.Until(job.End) > 30*time.Minute
	})
	r.wantJob(job, time.Hour)
	r.wantClosed(extended, rigNodes...)
	r.server.order(scheduler.Orders{})

	next := r.Submit(r.user, 1, 10*time.Minute, "sleep 600")
	resume = r.with(stallFile)
	r.Cancel(id)
	r.ended(id)
	if inEpilog := r.nextReport(); !noJobs(inEpilog) {
		r.t.Fatalf("jobs during the epilog = %+v", inEpilog.Jobs)
	}
	resume()
	r.staysQueued(next)

	// An admin's drain outlasts cleaning, even one that came while the node was closed.
	r.run("root", s.drain...)
	r.server.order(scheduler.Orders{Open: []string{"node-1"}})
	r.staysQueued(next)
	if !s.drained(r) {
		r.t.Fatal("the admin's drain is gone")
	}
	r.server.order(scheduler.Orders{Open: rigNodes})
	if got := r.started(next).Nodes; !slices.Equal(got, []string{"node-2"}) {
		r.t.Fatalf("the next job got %s, want node-2", got)
	}
	r.awaitRunning(next)

	// The server can close a free node, and that too leaves the admin's reason.
	r.server.order(scheduler.Orders{Close: []string{"node-1"}})
	r.nextReport()
	r.nextReport()
	if !s.drained(r) {
		r.t.Fatal("closing replaced the admin's drain")
	}
	r.run("root", s.undrain...)
	r.reported("both nodes closed", func(p scheduler.Report) bool { return slices.Equal(p.Closed, rigNodes) })
	r.Cancel(next)
	r.ended(next)
}

func missedHooks(r *rig, _ subject) {
	defer r.with(skipFile)()
	id := r.Submit(r.user, 2, 10*time.Minute, "sleep 600")
	job, _ := find(r.reported("the job", func(p scheduler.Report) bool { return !noJobs(p) }).Jobs, id)
	r.wantJob(job, 10*time.Minute)
	r.wantClosed(r.nextReport(), rigNodes...)
	r.awaitRunning(id)
	hooks := len(r.hooks())
	r.Cancel(id)
	r.eventually("the epilog has passed", func() bool { return len(r.hooks()) > hooks })
	r.wantClosed(r.reported("no job", noJobs), rigNodes...)
}

func serverDown(r *rig, _ subject) {
	finish := func() {
		hooks := len(r.hooks())
		id := r.Submit(r.user, 1, 10*time.Minute, "echo finished")
		r.eventually("job "+id+" finishes", func() bool {
			return len(r.hooks()) >= hooks+2 && strings.Contains(r.Output(id), "finished")
		})
	}
	r.server.hang.Lock()
	finish()
	r.check(os.Rename(r.path(socketFile), r.path("away")))
	r.server.hang.Unlock()
	finish()
	r.check(os.Rename(r.path("away"), r.path(socketFile)))
	// Each job's node stayed closed, so the second had to take the other.
	r.wantClosed(r.reported("no job", noJobs), rigNodes...)
}

// submitScript submits a script with a scheduler's own command.
func (r *rig) submitScript(script string, command ...string) string {
	r.write("script", []byte("#!/bin/sh\n"+script+"\n"), 0o755)
	return r.run(r.user, append(slices.Clone(command), r.path("script"))...)
}

func arrayTasks(r *rig, s subject) {
	r.write("environments", nil, 0o666)
	r.write("stop", nil, 0o644)
	r.submitScript(`echo $(env | grep -aE '^(SLURM_JOB_ID|OAR_JOB_ID|JOB_ID|SGE_TASK_ID)=') >>`+r.path("environments")+
		"\nfor i in $(seq 120); do [ -s "+r.path("stop")+" ] || sleep 1; done", s.array...)
	var environments []string
	r.eventually("both tasks run", func() bool {
		text, err := os.ReadFile(r.path("environments"))
		r.check(err)
		environments = slices.Collect(strings.Lines(string(text)))
		return len(environments) == 2
	})
	report := r.nextReport()
	var ids, nodes []string
	for _, line := range environments {
		env := map[string]string{}
		for setting := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(setting, "=")
			env[name] = value
		}
		kind, id, _ := scheduler.CurrentJob(func(name string) string { return env[name] })
		job, _ := find(report.Jobs, id)
		if kind != r.Kind || job.User != r.user || len(report.Jobs) != 2 || !slices.Equal(job.Nodes, r.started(id).Nodes) {
			r.t.Fatalf("a task sees itself as %s job %q, and the poll lists %+v", kind, id, report.Jobs)
		}
		ids, nodes = append(ids, id), append(nodes, job.Nodes...)
	}
	if slices.Sort(nodes); !slices.Equal(nodes, rigNodes) {
		r.t.Fatalf("the tasks have %s, want one node each", nodes)
	}
	r.write("stop", []byte("now"), 0o644)
	for _, id := range ids {
		r.ended(id)
	}
}

// wrongQueue checks that a mistyped queue does not pass for an empty one.
func wrongQueue(r *rig, _ subject) {
	s, err := scheduler.New(r.Kind, scheduler.Options{Queue: "depoly"})
	r.check(err)
	if _, err := s.Closed(r.t.Context()); err == nil || !strings.Contains(err.Error(), "--queue") {
		r.t.Fatalf("listing with an unknown queue: %v", err)
	}
}

func slurmChanges(r *rig, _ subject) {
	id := r.Submit(r.user, 2, 10*time.Minute, "sleep 600")
	r.awaitRunning(id)
	only := func(what string, holds func(scheduler.Job) bool) scheduler.Report {
		r.t.Helper()
		return r.reported(what, func(p scheduler.Report) bool { return len(p.Jobs) == 1 && p.Jobs[0].ID == id && holds(p.Jobs[0]) })
	}
	r.run(r.user, "scancel", "--signal=STOP", id)
	only("the stopped job", func(j scheduler.Job) bool { return !j.End.IsZero() })
	r.run(r.user, "scancel", "--signal=CONT", id)
	r.run("root", "scontrol", "suspend", id)
	only("no end", func(j scheduler.Job) bool { return j.End.IsZero() })
	r.run("root", "scontrol", "resume", id)
	only("an end", func(j scheduler.Job) bool { return !j.End.IsZero() })
	r.run("root", "scontrol", "update", "job="+id, "timelimit=unlimited")
	only("no limit", func(j scheduler.Job) bool { return j.End.IsZero() })

	r.run("root", "scontrol", "requeue", id)
	r.restarts(id, func() { r.run("root", "scontrol", "update", "job="+id, "starttime=now") })
	r.reopen()

	id = r.Submit(r.user, 2, 10*time.Minute, "sleep 600")
	r.awaitRunning(id)
	r.run(r.user, "scontrol", "update", "job="+id, "nodelist=node-1")
	r.wantClosed(only("one node", func(j scheduler.Job) bool { return slices.Equal(j.Nodes, []string{"node-1"}) }), rigNodes...)
	r.Cancel(id)
	r.ended(id)
}

func gridEngineReschedule(r *rig, _ subject) {
	// Status 99 asks to run again.
	id := r.Submit(r.user, 2, 10*time.Minute, `[ "$RESTARTED" != 0 ] || exit 99; sleep 600`)
	r.restarts(id, func() {})
}

// restarts follows a job that has just been requeued.
func (r *rig) restarts(id string, hurry func()) {
	if got := r.ended(id).Restart; got != 0 {
		r.t.Fatalf("the first run ended as restart %d", got)
	}
	r.reported("no job", noJobs)
	hurry()
	r.server.order(scheduler.Orders{Open: rigNodes})
	r.eventually("the job starts again", func() bool { return r.started(id).Restart > 0 })
	r.awaitRunning(id)
	restart := r.started(id).Restart
	if job, _ := find(r.nextReport().Jobs, id); job.Restart != restart {
		r.t.Fatalf("the poll says restart %d and the hook %d", job.Restart, restart)
	}
	r.Cancel(id)
	r.eventually("the second run is revoked", func() bool { return r.ended(id).Restart == restart })
}

// oarBestEffort checks that closing does not shield a job from one that may displace it.
func oarBestEffort(r *rig, _ subject) {
	_, id, _ := strings.Cut(r.submitScript("sleep 600", "oarsub", "-t", "deploy", "-t", "besteffort", "-l", "nodes=2"), "OAR_JOB_ID=")
	r.awaitRunning(id)
	r.wantClosed(r.nextReport(), rigNodes...)
	resume := r.with(stallFile) // or a round of scheduling that spans the whole epilogue could start the next job
	next := r.Submit(r.user, 2, 10*time.Minute, "true")
	r.ended(id)
	r.reported("no job", noJobs)
	resume()
	r.staysQueued(next)
	r.server.order(scheduler.Orders{Open: rigNodes})
	r.ended(next)
}
