package scheduler

import (
	"testing"
	"time"
)

func TestSlurmJobs(t *testing.T) {
	s, _ := scripted(t, "slurm", replies{"squeue": `7|0|ann|RUNNING|1800000000|n[9-10]
8|2|bob|CONFIGURING|NONE|n1
9|0|ann|SUSPENDED|1800000000|n2
10|0|ann|COMPLETING|1700000000|n3
11|0|ann|PENDING|N/A|
12|0|ann|STOPPED|NONE|n4
`})
	jobs, err := s.Jobs(t.Context())
	must(t, err)
	equal(t, jobs, []Job{
		{ID: "7", User: "ann", Nodes: []string{"n9", "n10"}, End: time.Unix(1800000000, 0)},
		{ID: "8", Restart: 2, User: "bob", Nodes: []string{"n1"}},
		{ID: "9", User: "ann", Nodes: []string{"n2"}},
		{ID: "12", User: "ann", Nodes: []string{"n4"}},
	})
}

func TestSlurmHookNeedsOnlyItsEnvironment(t *testing.T) {
	s, ran := scripted(t, "slurm", nil)
	env := []string{"SLURM_JOB_ID=7", "SLURM_JOB_USER=ann", "SLURM_JOB_NODELIST=n[1-2]", "SLURM_JOB_RESTART_COUNT=1"}
	if _, class, err := s.HookJob(t.Context(), EventStart, nil, environment(append(env, "SLURM_JOB_PARTITION=batch")...)); class != Ordinary || err != nil {
		t.Errorf("an ordinary job gave class %d, %v", class, err)
	}
	equal(t, ran(), nil)
	job, _, err := s.HookJob(t.Context(), EventStart, nil, environment(append(env, "SLURM_JOB_PARTITION=deploy")...))
	must(t, err)
	equal(t, []Job{job}, []Job{{ID: "7", Restart: 1, User: "ann", Nodes: []string{"n1", "n2"}}})
}

func TestSlurmEpilogNamesTheRunThatEnded(t *testing.T) {
	env := environment("SLURM_JOB_ID=7", "SLURM_JOB_PARTITION=deploy", "SLURM_JOB_RESTART_COUNT=2")
	for out, want := range map[string]int{"7|1700000000": 2, "7|N/A": 1, "7|9000000000": 1, "8|1700000000": 1} {
		s, _ := scripted(t, "slurm", replies{"squeue": out})
		if job, _, err := s.HookJob(t.Context(), EventEnd, nil, env); err != nil || job.Restart != want {
			t.Errorf("%s: restart %d, %v; want %d", out, job.Restart, err, want)
		}
	}
}

func TestSlurmLeavesOthersReasons(t *testing.T) {
	s, ran := scripted(t, "slurm", replies{"scontrol": "", "sinfo": `n1|deploy|allocated|none
n1|all|allocated|none
n2|deploy|idle+drain|` + closedReason + `
n3|deploy|idle+drain|fan | bearing
n4|deploy|down+not_responding|Not responding
`})
	all := []string{"n1", "n2", "n3", "n4"}
	closed, err := s.Closed(t.Context())
	must(t, err)
	equal(t, closed, []string{"n2"})
	ran()
	wantError(t, s.Close(t.Context(), append(all, "n5")), "no node n5")
	equal(t, ran()[1:], []string{"scontrol update nodename=n1 state=drain reason=" + closedReason})
	must(t, s.Open(t.Context(), all))
	equal(t, ran()[1:], []string{"scontrol update nodename=n2 state=resume"})
}
