package reservation_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/scheduler"
	"github.com/deployer-hpc/deployer/testenv/netns"
	"github.com/deployer-hpc/deployer/testenv/sim"
	"github.com/deployer-hpc/deployer/testenv/sim/simtest"
)

func TestMain(m *testing.M) { netns.Main(m) }

func TestConcurrentRequestsNeverShareANodeOrItsCleaningTime(t *testing.T) {
	t.Parallel()
	s := simtest.Start(t, 6, "")
	alice, base := s.As("alice"), time.Now().Add(time.Hour)
	var wg sync.WaitGroup
	for seed := range uint64(16) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			minutes := func(n int) time.Duration { return time.Duration(1+random.IntN(n)) * time.Minute }
			for range 15 {
				r, err := alice.Reserve(t.Context(), api.ReserveRequest{
					Count: 1 + random.IntN(4), Start: base.Add(minutes(600)), Soonest: random.IntN(4) == 0, Length: api.LengthOf(minutes(60)),
				})
				if err == nil {
					_, err = alice.Extend(t.Context(), r.ID, minutes(20))
				}
				if err != nil && fault.KindOf(err) != fault.Conflict {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	all, err := alice.Reservations(t.Context(), time.Time{})
	if s.Check(err); len(all) < 30 {
		t.Fatalf("only %d were made", len(all))
	}
	free := map[string]time.Time{}
	for _, r := range all {
		nodes, _ := nodeset.Expand(r.Nodes)
		for _, n := range nodes {
			if r.Start.Before(free[n]) {
				t.Errorf("%s: reservation %d starts at %s, before %s", n, r.ID, r.Start, free[n])
			}
			free[n] = r.End.Add(5 * time.Minute) // the least that is allowed for a node never yet cleaned
		}
	}
}

// batch is a site whose nodes belong to a scheduler that the test plays.
type batch struct {
	*simtest.Site
	t     *testing.T
	hooks scheduler.Server
	alice *client.Client
}

func startBatch(t *testing.T, grace string) batch {
	t.Parallel()
	s := simtest.Start(t, 3, "scheduler \"slurm\" {\n account = \"slurm\"\n nodes = \"node-[1-3]\"\n grace = \""+grace+"\"\n}")
	return batch{s, t, s.As("slurm").Scheduler("slurm"), s.As("alice")}
}

func job(id string, end time.Time, nodes ...string) scheduler.Job {
	return scheduler.Job{ID: id, User: "alice", Nodes: nodes, End: end}
}

func (b batch) start(j scheduler.Job) api.Reservation {
	b.t.Helper()
	b.Check(b.hooks.Start(b.t.Context(), j))
	return b.Active(b.alice.JobReservation(b.t.Context(), "slurm", j.ID))
}

func (b batch) stamp() int64 {
	stamp, err := b.hooks.Await(b.t.Context(), 0)
	b.Check(err)
	return stamp
}

// report says that all nodes are closed, and returns those that may be opened.
func (b batch) report(stamp int64, jobs ...scheduler.Job) []string {
	b.t.Helper()
	orders, err := b.hooks.Sync(b.t.Context(), scheduler.Report{Stamp: stamp, Closed: []string{"node-1", "node-2", "node-3"}, Jobs: jobs})
	b.Check(err)
	return orders.Open
}

func (b batch) holds(nodes string) bool { return b.alice.CheckRights(b.t.Context(), nodes) == nil }

func (b batch) restartAfter(t time.Time) {
	b.Check(b.StopServer())
	time.Sleep(time.Until(t))
	b.Check(b.StartServer())
}

func TestHooksAreIdempotentAndAnEndIsFinal(t *testing.T) {
	b := startBatch(t, "1m")
	j := job("7", time.Time{}, "node-1")
	before := b.stamp()
	if first, second := b.start(j), b.start(j); first.ID != second.ID {
		t.Fatalf("two reservations: %d and %d", first.ID, second.ID)
	}
	if open := b.report(before); !b.holds("node-1") || slices.Contains(open, "node-1") {
		t.Fatalf("a listing from before the job ended it, or opened its node: %v", open)
	}
	b.Deploy(b.alice, "node-1")
	for range 2 {
		b.Check(b.hooks.End(t.Context(), "7", 0))
	}
	b.Check(b.hooks.Start(t.Context(), j))
	b.Eventually("node-1 may be opened", func() bool {
		open := slices.Contains(b.report(b.stamp(), j), "node-1")
		if b.holds("node-1") || open && b.Nodes[0].Mounted(func(string) error { return nil }) == nil {
			t.Fatal("the job came back, or its node was opened before it was erased")
		}
		return open
	})
	j.Restart++
	if b.start(j); !b.holds("node-1") {
		t.Error("a requeued job got nothing")
	}
}

func TestThePollRepairsMissedHooksAndShrunkJobs(t *testing.T) {
	b := startBatch(t, "1m")
	end := time.Now().Add(time.Hour)
	b.report(b.stamp(), job("1", end, "node-1", "node-2"))
	b.Active(b.alice.JobReservation(t.Context(), "slurm", "1"))
	b.Deploy(b.alice, "node-[1-2]")

	shrunk := job("1", end, "node-1")
	b.Eventually("node-2 is clean", func() bool { return len(b.report(b.stamp(), shrunk)) == 2 })
	if !b.holds("node-1") || b.holds("node-2") || b.Statuses()[0].State != "deployed" || b.Nodes[1].PowerOns() != 2 {
		t.Fatalf("after shrinking: %+v", b.Statuses())
	}
	b.Eventually("node-1 is clean", func() bool { return len(b.report(b.stamp())) == 3 })
}

func TestAJobExtendedWhileTheServerWasDownKeepsItsNodes(t *testing.T) {
	b := startBatch(t, "1m")
	end := time.Now().Add(3 * time.Second)
	b.start(job("1", end, "node-1"))
	b.Deploy(b.alice, "node-1")
	b.restartAfter(end)
	time.Sleep(time.Second)
	b.report(b.stamp(), job("1", time.Now().Add(2*time.Second), "node-1"))
	if !b.holds("node-1") || b.Statuses()[0].State != "deployed" {
		t.Fatalf("the node was taken: %+v", b.Statuses())
	}
	// At the new limit the server asks again, and the same answer ends the job without the grace.
	start := time.Now()
	b.Eventually("the job ends", func() bool {
		stamp, err := b.hooks.Await(t.Context(), 30*time.Second)
		b.Check(err)
		b.report(stamp, job("1", start.Add(2*time.Second), "node-1"))
		time.Sleep(100 * time.Millisecond)
		return !b.holds("node-1")
	})
	if took := time.Since(start); took < time.Second || took > 20*time.Second {
		t.Errorf("it ended after %s", took)
	}
}

func TestASilentSchedulerGetsOnlyItsGrace(t *testing.T) {
	b := startBatch(t, "2s")
	end := time.Now().Add(time.Second)
	b.start(job("1", end, "node-1"))
	b.Eventually("the job ends", func() bool { return !b.holds("node-1") })
	if late := time.Since(end); late < 2*time.Second {
		t.Errorf("it ended only %s after its limit", late)
	}
}

func TestASecondJobOnAHeldNodeWaits(t *testing.T) {
	b := startBatch(t, "1m")
	b.start(job("1", time.Time{}, "node-1"))
	b.Deploy(b.alice, "node-1")
	b.Check(b.hooks.Start(t.Context(), scheduler.Job{ID: "2", User: "bob", Nodes: []string{"node-1"}}))
	bob := b.As("bob")
	if time.Sleep(300 * time.Millisecond); !b.holds("node-1") || bob.CheckRights(t.Context(), "node-1") == nil {
		t.Fatal("the node changed hands")
	}
	b.Check(b.hooks.End(t.Context(), "1", 0))
	b.Active(bob.JobReservation(t.Context(), "slurm", "2"))
	if b.Nodes[0].Mounted(func(string) error { return nil }) == nil {
		t.Fatal("the node was granted before it was erased")
	}
}

func TestNodesThatAdminsTakeAreClosed(t *testing.T) {
	b := startBatch(t, "1m")
	b.Deploy(b.Client, "node-1")
	_, err := b.Client.Drain(t.Context(), "node-2", "fan")
	b.Check(err)
	orders, err := b.hooks.Sync(t.Context(), scheduler.Report{Stamp: b.stamp()})
	if b.Check(err); nodeset.Fold(orders.Close) != "node-[1-2]" {
		t.Errorf("orders: %+v", orders)
	}
	// A job that got there first all the same finds it erased.
	if b.start(job("1", time.Time{}, "node-1")); b.Nodes[0].Mounted(func(string) error { return nil }) == nil {
		t.Error("the admins' system was handed on")
	}
}

func TestACleanNodeHoldsTheSitesImageAndNoWayBack(t *testing.T) {
	t.Parallel()
	s := simtest.Start(t, 1, `cleaning { environment = "site/`+simtest.Environment+`" }`)
	var sent []int64
	for _, user := range []*client.Client{s.As("alice"), s.As("bob")} {
		r := s.Active(user.Reserve(t.Context(), api.ReserveRequest{Count: 1, Length: api.LengthOf(time.Hour)}))
		sent = append(sent, s.Deploy(user, "node-1").Nodes[0].Sent)
		before := s.Nodes[0].PowerOns()
		_, err := user.Release(t.Context(), r.ID)
		s.Check(err)
		s.Eventually("node-1 is clean", func() bool { n := s.Statuses()[0]; return n.State == "standby" && n.Holder == "" })
		if s.Nodes[0].PowerOns() != before+1 || s.Nodes[0].Mounted(func(string) error { return nil }) == nil {
			t.Fatal("the node was cleaned without a power cycle, or has a file system")
		}
	}
	if sent[0] == 0 || sent[1] != 0 {
		t.Errorf("bytes sent to the first and the second holder: %v", sent)
	}
}

func TestTheNextHolderCannotStartANodeThatWasNotCleaned(t *testing.T) {
	b := startBatch(t, "1m")
	b.start(job("1", time.Time{}, "node-1"))
	b.Deploy(b.alice, "node-1")
	b.Nodes[0].Break(sim.Faults{WrongPassword: true})
	b.Check(b.hooks.End(t.Context(), "1", 0))
	b.Eventually("node-1 is quarantined", func() bool { return b.Statuses()[0].State == "quarantined" })
	b.Nodes[0].Break(sim.Faults{})

	bob := b.As("bob")
	b.Check(b.hooks.Start(t.Context(), scheduler.Job{ID: "2", User: "bob", Nodes: []string{"node-1"}}))
	b.Active(bob.JobReservation(t.Context(), "slurm", "2"))
	results, err := bob.Power(t.Context(), api.PowerRequest{Nodes: "node-1", Action: "cycle"})
	if b.Check(err); results[0].Error == "" {
		t.Error("bob booted alice's system")
	}
	if _, _, err := bob.SSH(t.Context(), "node-1", ""); err == nil {
		t.Error("bob reached alice's system")
	}

	// Nor is it opened when the site takes it away from the scheduler.
	b.Check(errors.Join(b.hooks.End(t.Context(), "2", 0), b.StopServer(), b.Configure("", "scheduler \"slurm\" {\n account = \"slurm\"\n nodes = \"node-2\"\n}"), b.StartServer()))
	if open := b.report(b.stamp()); slices.Contains(open, "node-1") {
		t.Errorf("opened: %v", open)
	}
}
