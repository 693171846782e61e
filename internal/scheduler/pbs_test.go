package scheduler

import (
	"os"
	"strings"
	"testing"
	"time"
)

func fixture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return string(text)
}

func TestPBS(t *testing.T) {
	for name, c := range map[string]struct {
		replies         replies
		close, open     string
		prologue, empty string
	}{
		"torque": {
			replies: replies{
				"pbsnodes --version": "", "pbsnodes -o": "", "pbsnodes -c": "",
				"pbsnodes -x":        fixture(t, "torque-pbsnodes.xml"),
				"qstat -x -t deploy": fixture(t, "torque-qstat.xml"),
				"qstat -x -t 12.head": `<Data><Job><Job_Id>12.head</Job_Id><job_state>R</job_state><queue>deploy</queue>
					<euser>ann</euser><exec_host>n1/0</exec_host><start_count>2</start_count></Job></Data>`,
				"qstat -x -t 20.head": `<Data><Job><Job_Id>20.head</Job_Id><queue>batch</queue></Job></Data>`,
			},
			close:    "pbsnodes -o -N " + closedReason + " n1.example.org",
			open:     "pbsnodes -c -N  n2.example.org",
			prologue: "12.head ann users name nodes=1 deploy account",
		},
		"openpbs": {
			replies: replies{
				"pbsnodes --version": "pbs_version = 23.06.06\n", "pbsnodes -o": "", "pbsnodes -r": "",
				"pbsnodes -a -F json":        fixture(t, "openpbs-pbsnodes.json"),
				"qstat -f -F json -t deploy": fixture(t, "openpbs-qstat.json"),
				"qstat -f -F json -t 12.head": `{"pbs_version":"23.06.06","Jobs":{"12.head":
					{"job_state":"R","queue":"deploy","euser":"ann","exec_host":"n1/0","run_count":2}}}`,
				"qstat -f -F json -t 20.head": `{"pbs_version":"23.06.06","Jobs":{"20.head":{"queue":"batch"}}}`,
			},
			close:    "pbsnodes -o -C " + closedReason + " n1.example.org",
			open:     "pbsnodes -r -C  n2.example.org",
			prologue: "12.head ann users",
			empty:    `{"timestamp":1,"pbs_version":"23.06.06","pbs_server":"head"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, ran := scripted(t, "pbs", c.replies)
			jobs, err := s.Jobs(t.Context())
			must(t, err)
			equal(t, jobs, []Job{
				{ID: "12.head", User: "ann", Nodes: []string{"n1", "n2"}, End: time.Date(2100, 1, 1, 1, 0, 0, 0, time.UTC)},
				{ID: "13[2].head", Restart: 2, User: "bob", Nodes: []string{"n3"}},
				{ID: "14.head", User: "ann", Nodes: []string{"n4"}},
			})
			closed, err := s.Closed(t.Context())
			must(t, err)
			equal(t, closed, []string{"n2"})

			all := []string{"n1", "n2", "n3", "n4"}
			ran()
			must(t, s.Close(t.Context(), all))
			equal(t, ran()[1:], []string{c.close})
			must(t, s.Open(t.Context(), all))
			equal(t, ran()[1:], []string{c.open})

			server := &world{}
			const epilogue = " ann users name 4711 nodes=1 walltime=00:00:09 deploy account 0"
			must(t, Hook(t.Context(), s, server, EventStart, strings.Fields(c.prologue), nil))
			equal(t, ran()[2:], []string{c.close})
			must(t, Hook(t.Context(), s, server, EventEnd, strings.Fields("12.head"+epilogue), nil))
			must(t, Hook(t.Context(), s, server, EventEnd, strings.Fields("20.head"+epilogue), nil))
			equal(t, server.calls, []string{"Start 12.head", "End 12.head 1"})

			s, _ = scripted(t, "pbs", replies{"pbsnodes": c.replies["pbsnodes --version"], "qstat": c.empty})
			jobs, err = s.Jobs(t.Context())
			must(t, err)
			equal(t, jobs, nil)
		})
	}
}

func TestPBSEndAllowsForSuspension(t *testing.T) {
	for _, c := range []struct {
		now, want int64
		used      string
	}{
		{now: 600, used: "00:09:00", want: 3600},  // the figure lags
		{now: 1800, used: "00:10:00", want: 4800}, // suspended for 20 minutes
		{now: 3600, used: "00:59:00", want: 3660}, // and for one
	} {
		end, err := pbsJob{state: "R", start: "0", limit: "01:00:00", used: c.used}.end(time.Unix(c.now, 0))
		if err != nil || end.Unix() != c.want {
			t.Errorf("%+v: got %d, %v", c, end.Unix(), err)
		}
	}
}
