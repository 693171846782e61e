package scheduler

import (
	"fmt"
	"testing"
	"time"
)

func TestGridEngineJobs(t *testing.T) {
	slot := func(id, state, instance, more string) string {
		return fmt.Sprintf(`<job_list state="running"><JB_job_number>%s</JB_job_number><JB_owner>ann</JB_owner><state>%s</state>
<JAT_start_time>2026-03-01T10:00:00</JAT_start_time><queue_name>%s</queue_name>%s</job_list>`, id, state, instance, more)
	}
	const limit = `<hard_request name="h_rt" resource_contribution="0.0">600</hard_request>`
	s, _ := scripted(t, "sge", replies{"qstat": `<?xml version='1.0'?><job_info><queue_info>` +
		slot("1", "r", "deploy@n2.standin", limit) + slot("1", "r", "deploy@n1.standin", "") +
		slot("2", "Rt", "deploy@n3", "<tasks>4</tasks><JB_name>\x01\xff</JB_name>") +
		slot("3", "dr", "deploy@n4", "") + slot("4", "r", "all.q@n5", "") +
		`</queue_info><job_info/></job_info>`})
	start := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	jobs, err := s.Jobs(t.Context())
	must(t, err)
	equal(t, jobs, []Job{
		{ID: "1", User: "ann", Nodes: []string{"n1", "n2"}, End: start.Add(10 * time.Minute)},
		{ID: "2.4", Restart: int(start.Unix()), User: "ann", Nodes: []string{"n3"}},
	})
	for _, c := range []struct {
		event, id string
		want      Class
	}{{EventStart, "1", Deploy}, {EventStart, "3", Ordinary}, {EventEnd, "3", Deploy}, {EventEnd, "4", Ordinary}} {
		if _, class, err := s.HookJob(t.Context(), c.event, []string{c.id, "0"}, nil); class != c.want || err != nil {
			t.Errorf("%s of job %s gave class %d, %v", c.event, c.id, class, err)
		}
	}
}
