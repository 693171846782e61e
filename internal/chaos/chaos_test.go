// Package chaos runs random schedules of reservations, deployments, faults and crashes against the
// real state machine, database and agent protocol, in simulated time. A seed fixes the schedule, but not how goroutines interleave.
package chaos

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/reservation"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

var schedules = flag.Int("schedules", 30, "how many to run")

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type tally struct{ grants, ready, erases, crashes, faults int }

const siteFile = `kit_dir = "."
state_dir = "."
timeouts {
  firmware = "2m"
  agent    = "1m"
  kexec    = "30s"
  boot     = "2m"
}
cleaning {
  then = %q
  %s
}
network "n" {
  interface = "none"
  subnet    = "192.0.2.0/24"
}
nodes "n[1-3]" {
  macs     = ["02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03"]
  first_ip = "192.0.2.1"
  bmc {
    first_ip      = "127.0.1.1"
    username      = "admin"
    password_file = "password"
  }
}`

func TestSchedules(t *testing.T) {
	dir := must(os.MkdirTemp("/dev/shm", "chaos"))
	defer os.RemoveAll(dir)
	for _, name := range []string{"password", bootkit.ID} {
		check(os.WriteFile(filepath.Join(dir, name), []byte("x"), 0o600))
	}
	var sites []*site.Site
	for _, c := range [][2]string{{"standby"}, {"off"}, {"deploy", `environment = "site/e"`}} {
		sites = append(sites, must(site.Parse(filepath.Join(dir, "site.hcl"), fmt.Appendf(nil, siteFile, c[0], c[1]))))
	}
	store := must(images.OpenStore(filepath.Join(dir, "store")))
	image := must(store.Import(t.Context(), bytes.NewReader(imagetest.System(t))))
	first := must(state.Open(filepath.Join(dir, "first")))
	defer first.Close()
	version := must(first.AddVersion(state.Version{Name: "e", Image: image.Digest}))
	for _, n := range sites[0].Nodes {
		check(first.UpdateNode(n.Name, func(r *state.Node) {
			r.Adopted, r.Writable = []string{"serial " + n.Name}, []string{"serial " + n.Name}
		}))
	}
	key, _, _ := pki.NewKey()
	var total tally
	for seed := range *schedules {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := &run{site: sites[seed%len(sites)], store: store, version: version, authority: must(pki.NewAuthority(key)), dir: must(os.MkdirTemp(dir, "")),
				plan: rand.New(rand.NewPCG(uint64(seed), 1)), key: pki.AuthorizedKey(key), tags: map[int64]string{}}
			defer os.RemoveAll(r.dir)
			check(first.CopyTo(r.nextDatabase()))
			synctest.Test(t, func(t *testing.T) {
				r.world = &world{t: t, random: rand.New(rand.NewPCG(uint64(seed), 2)), killed: make(chan *server, 1), wasUp: map[string]time.Time{}, tally: &total}
				r.play()
			})
		})
	}
	if t.Logf("%+v", total); min(total.grants, total.ready, total.erases, total.crashes, total.faults) == 0 {
		t.Error("the schedules left something untried")
	}
}

// server is one run of it.
type server struct {
	ctx          context.Context
	stop         func()
	db           *state.DB
	hub          *hub.Hub
	agents       http.Handler
	manager      *deploy.Manager
	reservations *reservation.Service
}

// run is one schedule.
type run struct {
	*world
	site      *site.Site
	store     *images.Store
	version   state.Version
	authority *pki.Authority
	dir, key  string
	plan      *rand.Rand
	restarts  int
	now       *server
	tags      map[int64]string // of reservations
}

func (r *run) database() string { return filepath.Join(r.dir, fmt.Sprint(r.restarts)) }

func (r *run) nextDatabase() string {
	r.restarts++
	return r.database()
}

func (r *run) startServer() {
	s, current := &server{db: must(state.Open(r.database()))}, func() *site.Site { return r.site }
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.hub = hub.New(current, r.authority, r.store, map[string]netip.AddrPort{"n": netip.MustParseAddrPort("192.0.2.9:1")})
	s.agents = s.hub.Handler()
	r.mu.Lock() // no node calls before it is ready
	defer r.mu.Unlock()
	s.manager = must(deploy.Start(deploy.Config{
		Site: current, DB: s.db, Store: r.store, Hub: s.hub, Log: slog.New(slog.DiscardHandler), Systems: systems{world: r.world, s: s},
		BMC:             func(n *site.Node) deploy.BMC { return bmc{world: r.world, s: s, n: r.nodes[n.IP.As4()[3]-1]} },
		SiteEnvironment: func() (state.Version, error) { return r.version, nil },
	}))
	s.reservations = must(reservation.Start(s.manager))
	r.server, r.now = s, s
}

func (s *server) close() {
	s.stop()
	s.manager.Close()
	s.reservations.Close()
	synctest.Wait()
	check(s.db.Close())
}

// pass lets time go by. A server that is killed meanwhile leaves only what it had committed.
func (r *run) pass(d time.Duration) {
	for end := time.After(d); ; {
		select {
		case s := <-r.killed:
			r.tally.crashes++
			check(s.db.CopyTo(r.nextDatabase()))
			s.close()
			time.Sleep(r.upTo([]time.Duration{time.Second, 20 * time.Second, 10 * time.Minute}[r.restarts%3]))
			r.startServer()
		case <-end:
			if synctest.Wait(); len(r.killed) == 0 {
				return
			}
			end = time.After(0)
		}
	}
}

var users = []identity.User{{Name: "alice"}, {Name: "bob"}, {Name: "root", Admin: true}}

func (r *run) play() {
	for _, n := range r.site.Nodes {
		r.nodes = append(r.nodes, &node{Node: n})
	}
	r.startServer()
	for step := range 40 {
		r.act(step)
		r.pass(time.Duration(r.plan.Int64N(int64([]time.Duration{time.Second, 30 * time.Second, 4 * time.Minute}[r.plan.IntN(3)]))))
		r.checkSafety()
	}
	r.checkAllEnds()
	if r.t.Failed() {
		r.t.Log("\n" + strings.Join(r.history, "\n"))
	}
	r.locked(func() {
		for _, n := range r.nodes {
			n.cut()
		}
		r.server = nil
	})
	r.now.close()
	r.wg.Wait()
}

func (r *run) deployment(user identity.User, tag string) state.Deployment {
	return state.Deployment{Owner: user.Name, Version: r.version.ID, Keys: []string{r.key + " " + tag}, Cold: r.plan.IntN(6) == 0}
}

// act does one thing. Many are refused, as they should be.
func (r *run) act(step int) {
	s, user, n, pick := r.now, users[r.plan.IntN(2)], r.nodes[r.plan.IntN(len(r.nodes))], r.plan.IntN(1000)
	held, isHeld := s.reservations.Holders()[n.Name]
	owner := identity.User{Name: held.Owner}
	var err error
	kind := []string{"reserve", "reserve", "reserve", "deploy", "deploy", "deploy", "release", "extend", "cancel", "admin deploy", "clean", "resume",
		"cycle", "fault", "mend", "mend", "power cut", "crash", "crash"}[r.plan.IntN(19)]
	plan := r.deployment(user, fmt.Sprint("holder", step))
	switch kind {
	case "reserve":
		q := reservation.Request{Nodes: r.site.Nodes, Count: 1 + pick%2, Soonest: true, Length: time.Duration(1+pick%9) * time.Minute}
		if pick%3 > 0 {
			q.Plan = &plan
		}
		var made state.Reservation
		if made, err = s.reservations.Reserve(user, q); err == nil {
			r.tags[made.ID] = fmt.Sprint("holder", step)
		}
	case "deploy":
		if plan.Owner, plan.Keys = held.Owner, []string{r.key + " " + r.tags[held.ID]}; isHeld {
			_, err = s.reservations.Deploy(owner, plan, []*site.Node{n.Node})
		}
	case "admin deploy":
		plan.Keys = []string{r.key + " admins"}
		_, err = s.reservations.Deploy(users[2], plan, []*site.Node{n.Node})
	case "release":
		_, err = s.reservations.Release(owner, held.ID)
	case "extend":
		_, err = s.reservations.Extend(owner, held.ID, 2*time.Minute)
	case "cancel":
		for _, d := range must(s.db.UnfinishedDeployments()) {
			r.wg.Go(func() { _ = s.reservations.Cancel(s.ctx, user, d) })
		}
	case "clean":
		err = s.reservations.Clean(n.Node)
	case "resume":
		err = s.manager.Drain(n.Node, "")
	case "cycle":
		if isHeld {
			r.wg.Go(func() { _ = s.manager.Power(n.Node, "cycle", state.Holder(held.ID)) })
		}
	}
	r.locked(func() {
		switch kind {
		case "fault":
			r.tally.faults++
			n.fault = 1 + fault(pick)%(faultCount-1)
		case "mend":
			n.fault = healthy
		case "power cut":
			n.cut()
			n.memory = ""
		case "crash":
			r.fuse = 1 + pick%40
		}
		r.note("%s, %s with fault %d: %v", kind, n.Name, n.fault, err)
	})
}

func (r *run) checkSafety() {
	s, holders := r.now, map[string]state.Reservation{}
	for _, held := range must(s.db.Reservations(time.Now())) {
		for _, name := range held.Nodes {
			if other, taken := holders[name]; taken && held.Phase == state.Active {
				r.t.Errorf("%s is held by reservations %d and %d", name, other.ID, held.ID)
			} else if held.Phase == state.Active {
				holders[name] = held
			}
		}
		if held.Phase == state.Active && time.Since(held.End) > time.Second {
			r.t.Errorf("reservation %d goes on after its end", held.ID)
		}
	}
	statuses := s.manager.Status(r.site.Nodes)
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, n := range r.nodes {
		held, isHeld := holders[n.Name]
		if !statuses[i].Holder.Private() && (n.disk != "" || n.memory != "") {
			r.t.Errorf("%s is taken for clean, with %q on its disk and %q in its memory", n.Name, n.disk, n.memory)
		}
		// A quarantined node is in the reservation, but cannot be deployed or started.
		if isHeld && statuses[i].Quarantine == "" && !statuses[i].Cleaning && n.disk != "" && n.disk != r.tags[held.ID] {
			r.t.Errorf("%s has passed to reservation %d with %q on its disk", n.Name, held.ID, n.disk)
		}
	}
}

// checkAllEnds mends the machines, and expects a quiet, clean site whose records are true.
func (r *run) checkAllEnds() {
	r.locked(func() {
		r.fuse = 0
		for _, n := range r.nodes {
			n.fault = healthy
		}
		r.note("all is mended")
	})
	r.pass(0)
	s := r.now
	for _, held := range must(s.db.Reservations(time.Now())) {
		_, _ = s.reservations.Release(users[2], held.ID)
	}
	r.pass(20 * time.Minute)
	for _, n := range r.site.Nodes {
		check(cmp.Or(s.manager.Drain(n, ""), s.reservations.Clean(n)))
	}
	r.pass(20 * time.Minute)
	r.checkSafety()
	for i, status := range s.manager.Status(r.site.Nodes) {
		if status.Busy || status.Cleaning || status.Withheld() != "" || r.nodes[i].disk != "" {
			r.t.Errorf("%s has not come to rest: %+v", status.Name, status)
		}
	}
	for _, held := range must(s.db.Reservations(time.Time{})) {
		if held.Phase != state.Ended {
			r.t.Errorf("reservation %d is %s", held.ID, held.Phase)
		} else if !held.Granted.IsZero() {
			r.tally.grants++
		}
	}
	for _, d := range must(s.db.RecentDeployments("", 1000)) {
		for _, target := range must(s.db.Targets(d.ID)) {
			if d.Finished.IsZero() || !target.Step.Final() {
				r.t.Errorf("deployment %d has not ended: %+v", d.ID, target)
			}
		}
	}
	for _, e := range must(s.db.AllEvents(0, 1<<20)) {
		if e.Step == state.Ready {
			r.tally.ready++
			if up, ok := r.wasUp[fmt.Sprint(e.Node, " ", e.Deployment)]; !ok || up.After(e.Time) {
				r.t.Errorf("%s was reported ready for deployment %d before it was", e.Node, e.Deployment)
			}
		}
	}
}
