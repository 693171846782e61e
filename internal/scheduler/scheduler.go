// Package scheduler ties a batch scheduler's deploy jobs to the deployer server.
// It runs on the scheduler's host, as the scheduler's account.
//
// A job's nodes are closed to scheduling when it starts, because no scheduler
// holds them reliably once it has ended. They are opened when the server says
// that they are clean.
package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kinds names the supported schedulers. "pbs" is both Torque and OpenPBS.
var Kinds = []string{"slurm", "oar", "pbs", "sge"}

// DefaultQueue is where deploy jobs run unless Options say otherwise.
const DefaultQueue = "deploy"

// A Job is one run of a deploy job.
type Job struct {
	// ID is what CurrentJob returns inside the job.
	ID string
	// Restart is 0 for the first run and grows with each requeue, not always by one.
	Restart int
	User    string
	Nodes   []string
	// End is zero when there is no limit or it is not known, as while suspended.
	End time.Time
}

// A Server is the deployer server.
type Server interface {
	// Start grants the job's nodes. It is idempotent. They may not be clean yet:
	// an advance reservation, for one, can start on closed nodes.
	Start(ctx context.Context, job Job) error
	// End revokes them. It is idempotent and final: Grid Engine and PBS list a
	// job as running during its epilog, so a later Report may still have it.
	End(ctx context.Context, id string, restart int) error
	// Await returns after limit, or earlier when the server wants a Report.
	// The stamp tells the server which hooks came too late to show in that Report.
	Await(ctx context.Context, limit time.Duration) (stamp int64, err error)
	Sync(ctx context.Context, report Report) (Orders, error)
}

// A Report is the scheduler's state at some time after its stamp.
type Report struct {
	Stamp int64
	// Closed holds the nodes that deployer closed, as they were before Jobs was listed.
	Closed []string
	// Jobs holds every deploy job that has nodes.
	Jobs []Job
}

// Orders are the server's answer to a Report.
type Orders struct {
	Open, Close []string
}

// A Class says what the hooks owe a job.
type Class int

// The classes of job.
const (
	Ordinary Class = iota
	Deploy
	// BestEffort is a deploy job that others may displace. Only a yielder has them.
	BestEffort
)

// A yielder can close nodes to all but deploy jobs. Closed to all, they would
// shield a best-effort job, since no job that could displace it may use them.
// A deploy job that gets them too early has to wait for the server's cleaning.
type yielder interface {
	yield(ctx context.Context, nodes []string) error
}

// A Scheduler drives one batch scheduler through its own programs.
type Scheduler interface {
	// HookJob returns the job that a hook was called for. For an Ordinary one it may be empty.
	HookJob(ctx context.Context, event string, args []string, getenv func(string) string) (Job, Class, error)
	// Jobs lists the deploy jobs that hold nodes. In doubt it fails.
	Jobs(ctx context.Context) ([]Job, error)
	// Closed lists the nodes that deployer closed.
	Closed(ctx context.Context) ([]string, error)
	// Close keeps new jobs off the nodes. It is idempotent.
	Close(ctx context.Context, nodes []string) error
	// Open undoes Close, and never what an admin did.
	Open(ctx context.Context, nodes []string) error
}

// Options adapt to an installation. The zero value suits distribution packages.
type Options struct {
	// Queue is the Slurm partition, or the PBS or Grid Engine queue, of deploy jobs.
	// OAR has the job type "deploy" instead.
	Queue string
	// BinDir holds the scheduler's programs, if they are in no usual place.
	BinDir string
	// Env has NAME=VALUE settings for those programs, such as SLURM_CONF or
	// SGE_ROOT. They inherit none: a variable could filter a listing, and in
	// some hooks the job's owner chooses the environment.
	Env []string
}

// New returns the scheduler of one of the Kinds. It runs nothing yet.
func New(kind string, o Options) (Scheduler, error) {
	o.Queue = cmp.Or(o.Queue, DefaultQueue)
	if !plainName.MatchString(o.Queue) {
		return nil, fmt.Errorf("invalid queue %q; name one partition or queue", o.Queue)
	}
	if i := slices.IndexFunc(o.Env, func(s string) bool { return strings.Index(s, "=") < 1 }); i >= 0 {
		return nil, fmt.Errorf("invalid environment setting %q; write NAME=VALUE", o.Env[i])
	}
	switch kind {
	case "slurm":
		return newSlurm(o), nil
	case "oar":
		return newOAR(o), nil
	case "pbs":
		return newPBS(o), nil
	case "sge":
		return newGridEngine(o), nil
	}
	return nil, fmt.Errorf("unknown scheduler %q; use one of %s", kind, strings.Join(Kinds, ", "))
}

// CurrentJob returns the job that the calling process runs in.
func CurrentJob(getenv func(string) string) (kind, id string, ok bool) {
	for _, v := range []struct{ kind, name string }{
		{"slurm", "SLURM_JOB_ID"}, {"oar", "OAR_JOB_ID"}, {"pbs", "PBS_JOBID"},
	} {
		if id := getenv(v.name); id != "" {
			return v.kind, id, true
		}
	}
	// Other programs set JOB_ID too. Grid Engine always sets SGE_TASK_ID with it.
	if job, task := getenv("JOB_ID"), getenv("SGE_TASK_ID"); job != "" && task != "" {
		return "sge", gridEngineID(job, task), true
	}
	return "", "", false
}
