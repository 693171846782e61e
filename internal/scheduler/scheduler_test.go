package scheduler

import (
	"strings"
	"testing"
	"time"
)

func TestNew(t *testing.T) {
	for _, kind := range Kinds {
		s, err := New(kind, Options{BinDir: t.TempDir()})
		must(t, err)
		_, err = s.Jobs(t.Context())
		wantError(t, err, "--bin-dir")
	}
	_, err := New("lsf", Options{})
	wantError(t, err, "slurm, oar, pbs, sge")
	_, err = New("slurm", Options{Queue: "a,b"})
	wantError(t, err, "invalid queue")
	_, err = New("slurm", Options{Env: []string{"SLURM_CONF"}})
	wantError(t, err, "NAME=VALUE")
}

func TestProgramsInheritNothing(t *testing.T) {
	t.Setenv("SQUEUE_USERS", "nobody")
	out, err := newPrograms(Options{Env: []string{"SLURM_CONF=/x", "TZ=CET"}}, nil).run(t.Context(), "env")
	must(t, err)
	equal(t, strings.Fields(string(out))[1:], []string{"SLURM_CONF=/x", "LC_ALL=C", "TZ=UTC"})
}

func TestCurrentJob(t *testing.T) {
	for env, want := range map[string]string{
		"SLURM_JOB_ID=12 SLURM_ARRAY_JOB_ID=10": "slurm 12",
		"OAR_JOB_ID=5":                          "oar 5",
		"PBS_JOBID=12[3].head":                  "pbs 12[3].head",
		"JOB_ID=8 SGE_TASK_ID=undefined":        "sge 8",
		"JOB_ID=8 SGE_TASK_ID=2":                "sge 8.2",
		"JOB_ID=8":                              "",
	} {
		kind, id, ok := CurrentJob(environment(strings.Fields(env)...))
		if got := strings.TrimSpace(kind + " " + id); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %t; want %q", env, got, ok, want)
		}
	}
}

func TestParseClock(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "08:09": 489 * time.Second, "100:00:01": 100*time.Hour + time.Second, "1::": time.Hour,
	} {
		if got, err := parseClock(text); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "INFINITY", "-1", "1:2:3:4", "4000000000:0:0"} {
		_, err := parseClock(text)
		wantError(t, err, "invalid time span")
	}
}

// An empty listing would erase the nodes of every running job.
func TestBadListingIsNeverEmpty(t *testing.T) {
	const openPBSVersion = "pbs_version = 23.06.06"
	for _, c := range []struct {
		kind, version string
		outputs       []string
	}{
		{"slurm", "", []string{"7|0|ann|RUNNING", "7|x|ann|RUNNING|1|n1", "7|0|ann|RUNNING|soon|n1", "7|0|ann|RUNNING|1|n[1"}},
		{"oar", "", []string{`{"7":{"state":"Runn`, `{"7":{}}`, `{"7":{"state":"Running","owner":"ann","startTime":1,"walltime":null}}`}},
		{"sge", "", []string{"", "<job_info/>", "<job_info><queue_info>", "<job_info><queue_info><job_list/></queue_info></job_info>"}},
		{"pbs", "", []string{"<Data><Job>", "<Error/>", "<Data><Job/></Data>", "<Data><Job><job_state>R</job_state></Job></Data>"}},
		{"pbs", openPBSVersion, []string{"", "{}", `{"pbs_version":"23","Jobs":{"1.h":{}}}`, `{"pbs_version":"23","Jobs":{`}},
	} {
		s, _ := scripted(t, c.kind, replies{"pbsnodes --version": c.version})
		_, err := s.Jobs(t.Context())
		wantError(t, err, "refused")
		for _, out := range append(c.outputs, "Connection refused\n") {
			s, _ := scripted(t, c.kind, replies{"pbsnodes --version": c.version, "squeue": out, "oarstat": out, "qstat": out})
			if jobs, err := s.Jobs(t.Context()); err == nil {
				t.Errorf("%s: %q gave %v and no error", c.kind, out, jobs)
			}
		}
	}
}

func TestHookRejectsBadJobID(t *testing.T) {
	for _, kind := range Kinds {
		s, ran := scripted(t, kind, nil)
		for _, args := range [][]string{nil, {"--all", "0", "n1"}, {"1 OR 1=1", "0", "n1"}} {
			if _, _, err := s.HookJob(t.Context(), EventStart, args, environment("SLURM_JOB_ID=-1")); err == nil {
				t.Errorf("%s took %q", kind, args)
			}
		}
		equal(t, ran(), nil)
	}
}
