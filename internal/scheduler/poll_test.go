package scheduler

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var quiet = slog.New(slog.DiscardHandler)

func jobOn(id string, nodes ...string) Job { return Job{ID: id, Nodes: nodes} }

func TestRound(t *testing.T) {
	one := []Job{jobOn("1", "a", "b")}
	for name, c := range map[string]struct {
		world world
		calls string
		err   string
	}{
		"steady": {
			world{jobs: one, closed: []string{"a", "b"}},
			"Await, Closed, Jobs, Sync 42 [a b] [1]", "",
		},
		"missed hook": {
			world{jobs: one, closed: []string{"a"}},
			"Await, Closed, Jobs, Close b, Sync 42 [a] [1]", "",
		},
		"opens only closed, free nodes": {
			world{jobs: one, closed: []string{"a", "b", "c", "d"}, orders: Orders{Open: []string{"a", "c", "d", "e"}, Close: []string{"b", "d", "f"}}},
			"Await, Closed, Jobs, Sync 42 [a b c d] [1], Close f, Open c", "",
		},
		"opens even if closing fails": {
			world{closed: []string{"c"}, orders: Orders{Open: []string{"c"}, Close: []string{"f"}}, fail: []string{"Close"}},
			"Await, Closed, Jobs, Sync 42 [c] [], Close f, Open c", "closing f",
		},
		"server down": {
			world{jobs: one, fail: []string{"Await"}},
			"Await, Closed, Jobs, Close a b", "reaching the server",
		},
		"server hangs": {
			world{jobs: one, hang: []string{"Await"}},
			"Await, Closed, Jobs, Close a b", "reaching the server",
		},
		"report is lost": {
			world{closed: []string{"c"}, orders: Orders{Open: []string{"c"}}, hang: []string{"Sync"}},
			"Await, Closed, Jobs, Sync 42 [c] []", "reporting to the server",
		},
		"no node listing": {world{fail: []string{"Closed"}}, "Await, Closed", "listing closed nodes"},
		"no job listing":  {world{fail: []string{"Jobs"}}, "Await, Closed, Jobs", "listing jobs"},
		"unclosable job of unknown age": {
			world{jobs: one, fail: []string{"Close"}},
			"Await, Closed, Jobs, Close a b", "may be granted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := poller{scheduler: &c.world, server: &c.world, log: quiet}
				if err := p.round(t.Context(), time.Minute); c.err == "" {
					must(t, err)
				} else {
					wantError(t, err, c.err)
				}
				equal(t, c.world.calls, strings.Split(c.calls, ", "))
			})
		})
	}
}

func TestOnlyJobsNeverClosedAreLeftOut(t *testing.T) {
	w := &world{jobs: []Job{jobOn("old", "a")}}
	p := poller{scheduler: w, server: w, log: quiet}
	lastCall := func() []string {
		must(t, p.round(t.Context(), 0))
		return w.calls[len(w.calls)-1:]
	}
	equal(t, lastCall(), []string{"Sync 42 [] [old]"})

	// An admin has reopened a, and c.
	w.jobs = append(w.jobs, jobOn("hooked", "b", "c"), jobOn("new", "d"), Job{ID: "old", Restart: 1, Nodes: []string{"e"}})
	w.closed, w.fail = []string{"b"}, []string{"Close"}
	for range 2 {
		equal(t, lastCall(), []string{"Sync 42 [b] [old hooked]"})
	}
	w.fail = nil
	equal(t, lastCall(), []string{"Sync 42 [b] [old hooked new old]"})
}

func TestPollPace(t *testing.T) {
	for name, c := range map[string]struct {
		world  world
		rounds int
	}{
		"idle":         {world{}, 3},                        // at 0, 30 and 60 s
		"eager server": {world{eager: true}, 31},            // every 2 s
		"server down":  {world{fail: []string{"Await"}}, 5}, // at 0, 4, 12, 28 and 58 s
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 61*time.Second)
				defer cancel()
				must(t, Poll(ctx, &c.world, &c.world, 30*time.Second, quiet))
				if got := strings.Count(strings.Join(c.world.calls, " "), "Jobs"); got != c.rounds {
					t.Errorf("%d rounds, want %d", got, c.rounds)
				}
			})
		})
	}
	wantError(t, Poll(t.Context(), &world{}, &world{}, time.Second, quiet), "at least 2s")
}
