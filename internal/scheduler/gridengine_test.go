package scheduler

import (
	"fmt"
	"testing"
	"time"
)

func TestGridEngineClosesByCalendar(t *testing.T) {
	s, ran := scripted(t, "sge", replies{
		"qselect":      "deploy@n1.standin\ndeploy@n2.standin\ndeploy@n3.standin\n",
		"qconf -sq":    "qname deploy\ncalendar   NONE,[n1.standin=NONE],[n2.standin=deployer_closed]\nuser_lists NONE,[n3.standin=deployer_closed]\n",
		"qconf -mattr": "",
	})
	all := []string{"n1", "n2", "n3"}
	must(t, s.Close(t.Context(), all))
	equal(t, ran()[2:], []string{"qconf -mattr queue calendar [n1.standin=deployer_closed],[n3.standin=deployer_closed] deploy"})
	must(t, s.Open(t.Context(), all))
	equal(t, ran()[2:], []string{"qconf -mattr queue calendar [n2.standin=NONE] deploy"})
}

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
		event, id, host string
		want            Class
	}{
		{EventStart, "1", "n2.standin", Deploy},
		{EventEnd, "1", "n9.standin", Ordinary}, // an earlier run's epilog
		{EventStart, "3", "n4", Ordinary},
		{EventEnd, "3", "n4", Deploy},
		{EventEnd, "4", "n5", Ordinary},
	} {
		if _, class, err := s.HookJob(t.Context(), c.event, []string{c.id, "0", c.host}, nil); class != c.want || err != nil {
			t.Errorf("%s of job %s gave class %d, %v", c.event, c.id, class, err)
		}
	}
}
