package reservation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/state"
)

// life is a reservation's goroutine. All that must survive a restart is in the reservation.
type life struct {
	*Service
	r *state.Reservation

	lookAt time.Time // when to look at the nodes again, before the start
	warned time.Time // the end that the nodes were last told of
	told   map[remote.Host]bool
}

// recheck bounds every wait, since a timer does not follow a clock that is set.
const recheck = 10 * time.Second

func (s *Service) run(r *state.Reservation) {
	l := &life{Service: s, r: r}
	for s.ctx.Err() == nil {
		changed, settled := s.changed.Next(), s.nodes.Settled.Next()
		s.mu.Lock()
		now, snapshot := time.Now(), *r
		next, err := l.decide(now)
		s.mu.Unlock()
		if snapshot.Phase == state.Ended {
			return
		}
		if err == nil && next.work != nil {
			if err = next.work(snapshot); err == nil {
				continue
			}
		}
		if err != nil {
			s.logFailure(err)
			next.at, changed = now.Add(time.Second), nil
		}
		if !next.onNodes {
			settled = nil
		}
		wait := recheck
		if !next.at.IsZero() {
			wait = min(wait, time.Until(next.at))
		}
		select {
		case <-s.ctx.Done():
		case <-changed:
		case <-settled:
			time.Sleep(time.Duration(len(snapshot.Nodes)) * 100 * time.Microsecond) // each look takes in all of them
		case <-time.After(wait):
		}
	}
}

// step is what to do next: work, outside the lock, or else wait for a change, a time or the nodes.
type step struct {
	work    func(state.Reservation) error
	at      time.Time
	onNodes bool
}

func (l *life) decide(now time.Time) (step, error) {
	r := l.r
	switch r.Phase {
	case state.Ended:
		return step{}, nil
	case state.Ending:
		return step{work: l.revoke}, nil
	}
	expiry := l.expiry(now)
	if !expiry.IsZero() && !now.Before(expiry) {
		return step{}, l.end(r, "its time is up")
	}
	var (
		next step
		err  error
	)
	switch {
	case r.Phase == state.Active:
		next = l.attend(now)
	case r.Granted.IsZero():
		next, err = l.gather(now)
	default:
		next.work = l.grant
	}
	next.at = earliest(now, next.at, r.End, expiry)
	return next, err
}

// earliest returns the first of the times that is still to come, or the zero time.
func earliest(now time.Time, times ...time.Time) (first time.Time) {
	for _, t := range times {
		if t.After(now) && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// expiry is when the reservation must end, as far as is known now. A job may have been
// extended, so its scheduler gets a bounded time in which to speak after the limit.
func (l *life) expiry(now time.Time) time.Time {
	r := l.r
	p := l.polls[r.Scheduler]
	if p == nil || r.End.IsZero() || now.Before(r.End) || !p.reported.Before(r.End) {
		return r.End
	}
	l.wantPoll(r.Scheduler)
	asked := r.End
	if l.started.After(asked) {
		asked = l.started
	}
	return asked.Add(l.site().Schedulers[r.Scheduler].Grace)
}

// gather takes the nodes once the time has come and all are free and clean. A quarantined one is not waited for.
func (l *life) gather(now time.Time) (step, error) {
	r := l.r
	if now.Before(l.lookAt) {
		return step{at: l.lookAt}, nil
	}
	statuses := l.nodes.Status(l.known(r.Nodes))
	next := step{at: r.Start, onNodes: !now.Before(r.Start)}
	ready := next.onNodes
	var reclaim []string
	var lead time.Duration
	for _, status := range statuses {
		lead = max(lead, l.nodes.CleanTime(status.Node))
		switch {
		case l.leases[status.Name] != nil:
			ready = false
		case status.Quarantine != "":
		case status.Cleaning:
			ready = false
		case status.Holder.Private() || status.ByAdmins:
			// The admins had it meanwhile, and must make way in time.
			ready = false
			if due := r.Start.Add(-l.nodes.CleanTime(status.Node)); now.Before(due) {
				next.at = earliest(now, next.at, due)
			} else {
				reclaim = append(reclaim, status.Name)
			}
		case status.Busy:
			ready = false
		}
	}
	// Until a cleaning would have to begin, there is no need to look often.
	if l.lookAt = earliest(now, r.Start.Add(-lead)); !l.lookAt.IsZero() {
		l.lookAt = earliest(now, l.lookAt, now.Add(time.Hour))
	}
	if !ready {
		return next, l.nodes.Clean(reclaim)
	}
	if err := l.change(r, func(r *state.Reservation) { r.Granted = now }); err != nil {
		return step{}, err
	}
	l.lease(r)
	return step{}, nil
}

func (l *life) grant(r state.Reservation) error {
	r.Nodes = slices.DeleteFunc(slices.Clone(r.Nodes), func(name string) bool { return l.db.Node(name).Quarantine != "" })
	failure := runScript(l.ctx, l.site().Reservations.OnGrant, "grant", r)
	if l.ctx.Err() != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if failure != nil {
		return l.end(l.r, failure.Error())
	}
	if l.r.Phase != state.Waiting {
		return nil
	}
	if err := l.change(l.r, func(r *state.Reservation) { r.Phase = state.Active }); err != nil {
		return err
	}
	l.audit(*l.r, "granted", "")
	l.deployPlan() // before anyone who waits for the grant can look
	return nil
}

func (l *life) deployPlan() {
	r := l.r
	if r.Plan == nil {
		return
	}
	plan := *r.Plan
	plan.Holder = state.Holder(r.ID)
	id, err := l.db.FirstDeployment(plan.Holder) // if the server stopped just after starting it
	if id == 0 && err == nil {
		id, err = l.nodes.Deploy(plan, l.known(r.Nodes))
	}
	if deploy.ShuttingDown(err) {
		return
	} else if err != nil {
		l.audit(*r, "deploy", ": "+err.Error())
	} else {
		l.audit(*r, "deploy", fmt.Sprint(": deployment ", id))
	}
	l.logFailure(l.change(r, func(r *state.Reservation) { r.Plan, r.Deployment = nil, id }))
}

// attend warns the nodes of the end, and takes that back if the end moves.
func (l *life) attend(now time.Time) step {
	r := *l.r
	l.deployPlan() // if the server stopped between the grant and this
	warnAt := r.End.Add(-l.site().Reservations.Warning)
	due := !r.End.IsZero() && !now.Before(warnAt)
	if !due && !l.warned.IsZero() {
		l.warned, l.told = time.Time{}, nil
		l.announce(l.nodes.Running(state.Holder(r.ID), r.Nodes), Describe(r)+" was extended.")
	}
	if !due {
		return step{at: warnAt}
	}
	if !l.warned.Equal(r.End) {
		l.warned, l.told = r.End, map[remote.Host]bool{}
	}
	// A system that is deployed later is told when it is up.
	untold := slices.DeleteFunc(l.nodes.Running(state.Holder(r.ID), r.Nodes), func(h remote.Host) bool { return l.told[h] })
	for _, host := range untold {
		l.told[host] = true
	}
	l.announce(untold, fmt.Sprintf("%s ends in %s, at %s. This node will then lose power and be erased. Save your results now.",
		Describe(r), max(r.End.Sub(now), 0).Round(time.Second), clock(r.End)))
	return step{onNodes: true}
}

// announce does not wait: a holder who blocks the network must not delay the end.
func (l *life) announce(hosts []remote.Host, message string) {
	if len(hosts) == 0 {
		return
	}
	l.wg.Go(func() {
		ctx, cancel := context.WithTimeout(l.ctx, 2*time.Minute)
		defer cancel()
		failed := l.nodes.Announce(ctx, hosts, "deployer: "+message)
		l.mu.Lock()
		defer l.mu.Unlock()
		for host := range failed {
			delete(l.told, host) // it may have been rebooting
		}
	})
}

// revoke takes the nodes back and hands them to cleaning. After a restart it starts over.
func (l *life) revoke(r state.Reservation) error {
	if nodes := l.known(r.Nodes); !r.Granted.IsZero() {
		if err := l.nodes.Seize(nodes, Describe(r)+" ended"); err != nil {
			return err
		}
		failure := runScript(l.ctx, l.site().Reservations.OnRevoke, "revoke", r)
		if l.ctx.Err() != nil {
			return nil
		}
		if failure != nil {
			if err := l.nodes.Quarantine(nodes, failure.Error()); err != nil {
				return err
			}
		}
		if err := l.nodes.Clean(r.Nodes); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.change(l.r, func(r *state.Reservation) { r.Phase, r.Plan = state.Ended, nil }); err != nil {
		return err
	}
	delete(l.live, r.ID)
	for _, node := range r.Nodes {
		if held := l.leases[node]; held != nil && held.Reservation == l.r {
			delete(l.leases, node)
		}
	}
	l.audit(r, "revoked", ": "+r.Reason)
	l.wantPoll(r.Scheduler)
	return nil
}
