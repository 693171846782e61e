package scheduler

import (
	"testing"
	"time"
)

func TestOARJobs(t *testing.T) {
	const rest = `"owner":"ann","startTime":"1000","walltime":600,"assigned_network_address":["n1.example.org"]`
	s, _ := scripted(t, "oar", replies{"oarstat": `{
"9":  {"state":"Launching","types":["besteffort","deploy=standby"],` + rest + `},
"10": {"state":"Running","types":["deploy"],"events":[{"type":"HOLD_RUNNING_JOB"}],` + rest + `},
"11": {"state":"Finishing","types":["deploy"],` + rest + `},
"12": {"state":"Running","types":["deployment"],` + rest + `},
"13": {"state":"Waiting","types":["deploy"],"walltime":null}}`})
	jobs, err := s.Jobs(t.Context())
	must(t, err)
	equal(t, jobs, []Job{
		{ID: "9", User: "ann", Nodes: []string{"n1"}, End: time.Unix(1600, 0)},
		{ID: "10", User: "ann", Nodes: []string{"n1"}},
	})
	if _, class, err := s.HookJob(t.Context(), EventStart, []string{"12"}, nil); class != Ordinary || err != nil {
		t.Errorf("an ordinary job gave class %d, %v", class, err)
	}

	// No output means no job on a new installation, and a failed query after that.
	silent, _ := scripted(t, "oar", replies{"oarstat": ""})
	jobs, err = silent.Jobs(t.Context())
	must(t, err)
	equal(t, jobs, nil)
	s.(*oar).programs = silent.(*oar).programs
	_, err = s.Jobs(t.Context())
	wantError(t, err, "check OAR's database")
}

func TestOARKeepsNamesOutOfSQL(t *testing.T) {
	s, ran := scripted(t, "oar", replies{"oarnodesetting": ""})
	wantError(t, s.Open(t.Context(), []string{"x' OR ''='"}), "invalid node name")
	equal(t, ran(), nil)
}
