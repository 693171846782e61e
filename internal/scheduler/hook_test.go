package scheduler

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestHook(t *testing.T) {
	jobs := []Job{{ID: "7", Restart: 2, Nodes: []string{"a", "b"}}}
	for name, c := range map[string]struct {
		world world
		event string
		calls []string
		err   string
	}{
		"start":          {world{jobs: jobs}, "start", []string{"HookJob", "Close a b", "Start 7"}, ""},
		"end":            {world{jobs: jobs}, "end", []string{"HookJob", "End 7 2"}, ""},
		"another job":    {world{}, "start", []string{"HookJob"}, ""},
		"unknown job":    {world{fail: []string{"HookJob"}}, "end", []string{"HookJob"}, "HookJob broke"},
		"cannot close":   {world{jobs: jobs, fail: []string{"Close"}}, "start", []string{"HookJob", "Close a b"}, "not granted"},
		"hangs at start": {world{jobs: jobs, hang: []string{"Start"}}, "start", []string{"HookJob", "Close a b", "Start 7"}, "poll will"},
		"hangs at end":   {world{jobs: jobs, hang: []string{"End"}}, "end", []string{"HookJob", "End 7 2"}, "poll will"},
		"best effort":    {world{jobs: jobs, bestEffort: true}, "start", []string{"HookJob", "yield a b", "Start 7"}, ""},
		"best effort ends though closing fails": {
			world{jobs: jobs, bestEffort: true, fail: []string{"Close"}}, "end", []string{"HookJob", "Close a b", "End 7 2"}, "Close broke",
		},
		"unknown event": {world{jobs: jobs}, "begin", nil, "use start or end"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				err := Hook(t.Context(), &c.world, &c.world, c.event, nil, environment())
				if c.err == "" {
					must(t, err)
				} else {
					wantError(t, err, c.err)
				}
				equal(t, c.world.calls, c.calls)
				if took := time.Since(began); took >= time.Second {
					t.Errorf("took %s", took)
				}
			})
		})
	}
}
