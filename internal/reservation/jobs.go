package reservation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/scheduler"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// poll is the server's knowledge of one scheduler's poll.
type poll struct {
	wanted   bool
	reported time.Time       // the last report tells of the scheduler after this time
	unfit    map[string]bool // the nodes that it should have closed, when last looked at
}

// wantPoll asks a scheduler, if there is one, for a report. The caller holds s.mu.
func (s *Service) wantPoll(kind string) {
	if p := s.polls[kind]; p != nil && !p.wanted {
		p.wanted = true
		s.changed.Broadcast()
	}
}

// Jobs is the server as one scheduler's hooks and poll see it.
type Jobs struct {
	s *Service
	*site.Scheduler
}

var _ scheduler.Server = Jobs{}

// Jobs returns a scheduler's side of the service, to its account alone.
func (s *Service) Jobs(user identity.User, kind string) (Jobs, error) {
	config := s.site().Schedulers[kind]
	if config == nil {
		return Jobs{}, fault.Forbidden.Errorf("the site file has no block scheduler %q", kind)
	}
	if config.Account != user.Name {
		return Jobs{}, fault.Forbidden.Errorf("only the account %s may speak for %s, and this is %s", config.Account, kind, user.Name)
	}
	return Jobs{s, config}, nil
}

// jobMemory is how long an ended job is remembered, so that a late hook or report
// cannot revive it. It must be short, since schedulers use their IDs again.
const jobMemory = 24 * time.Hour

// find returns the job's reservation if it has one that is not over, else the last one that is, else nil.
func (j Jobs) find(id string, restart int) (live, over *state.Reservation, _ error) {
	for _, r := range j.s.live {
		if r.Scheduler == j.Kind && r.Job == id && r.Restart == restart && r.Phase != state.Ending {
			return r, nil, nil
		}
	}
	past, err := j.s.db.JobReservations(j.Kind, id, time.Now().Add(-jobMemory))
	for i := range past {
		if past[i].Restart == restart {
			over = &past[i]
		}
	}
	return nil, over, err
}

// nodesOf leaves out the nodes that the site has not given to this scheduler.
func (j Jobs) nodesOf(job scheduler.Job) []string {
	nodes := slices.DeleteFunc(j.s.known(job.Nodes), func(n *site.Node) bool { return !n.Scheduler.Is(j.Scheduler) })
	return slices.Compact(slices.SortedFunc(slices.Values(deploy.Names(nodes)), nodeset.Compare))
}

// Start reserves a job's nodes for its owner.
func (j Jobs) Start(_ context.Context, job scheduler.Job) error {
	j.s.mu.Lock()
	defer j.s.mu.Unlock()
	if live, over, err := j.find(job.ID, job.Restart); live != nil || over != nil || err != nil {
		return err
	}
	if job.End.IsZero() {
		// Until the poll says what it is; and if no poll ever comes, the job still ends.
		job.End = time.Now().Add(j.s.site().Reservations.MaxLength)
		j.s.wantPoll(j.Kind)
	}
	return j.create(job)
}

func (j Jobs) create(job scheduler.Job) error {
	now := time.Now()
	r := &state.Reservation{
		Owner: job.User, Nodes: j.nodesOf(job), Start: now, End: job.End, Phase: state.Waiting, Created: now,
		Scheduler: j.Kind, Job: job.ID, Restart: job.Restart,
	}
	if r.Owner == "" || len(r.Nodes) == 0 {
		return fault.Invalid.Errorf("job %s has no owner, or none of the nodes that the site file gives to %s", job.ID, j.Kind)
	}
	if err := j.s.db.SaveReservations(r); err != nil {
		return err
	}
	j.s.adopt(r)
	return nil
}

// End ends a job's reservation, for good.
func (j Jobs) End(_ context.Context, id string, restart int) error {
	j.s.mu.Lock()
	defer j.s.mu.Unlock()
	j.s.wantPoll(j.Kind) // its nodes are closed, even if the start hook never got here
	r, _, err := j.find(id, restart)
	if r == nil {
		return err
	}
	return j.s.end(r, "the job ended")
}

// Await returns when a report is wanted, or after limit.
func (j Jobs) Await(ctx context.Context, limit time.Duration) (stamp int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_ = j.s.changed.Until(ctx, func() bool {
		j.s.mu.Lock()
		defer j.s.mu.Unlock()
		p := j.s.polls[j.Kind]
		wanted := p.wanted
		p.wanted = false
		return wanted
	})
	return time.Now().UnixNano(), nil
}

// Sync makes the reservations agree with the scheduler's jobs, and says which nodes it may use.
func (j Jobs) Sync(_ context.Context, report scheduler.Report) (orders scheduler.Orders, err error) {
	j.s.mu.Lock()
	defer j.s.mu.Unlock()
	p, stamp := j.s.polls[j.Kind], time.Unix(0, report.Stamp)
	if stamp.Before(p.reported) || stamp.After(time.Now()) {
		return orders, fault.Conflict.Errorf("this report is out of order; is a second poll running?")
	}
	listed := map[*state.Reservation]bool{}
	for _, job := range report.Jobs {
		r, over, err := j.find(job.ID, job.Restart)
		switch listed[r] = true; {
		case err != nil:
		case r != nil:
			err = j.update(r, job)
		case over == nil && len(j.nodesOf(job)) > 0:
			err = j.create(job)
		case over != nil && over.Phase == state.Ended && time.Since(over.End) > time.Hour:
			// It was released while its job goes on, and must be remembered for as long.
			over.End = time.Now()
			err = j.s.db.SaveReservations(over)
		}
		if err != nil {
			return orders, err
		}
	}
	for _, r := range j.s.live {
		// One that was made after the stamp may be too young for this report.
		if r.Scheduler == j.Kind && !listed[r] && r.Created.Before(stamp) {
			if err := j.s.end(r, "the job is no longer running"); err != nil {
				return orders, err
			}
		}
	}
	p.reported = stamp
	j.s.changed.Broadcast()

	p.unfit = j.unfit()
	orders.Close = slices.Collect(maps.Keys(p.unfit))
	// A node that has left the site file, or this scheduler, may still hold someone's system.
	orders.Open = slices.DeleteFunc(report.Closed, func(name string) bool {
		n, known := j.s.site().Node(name)
		return known && p.unfit[n.Name] || j.s.db.Node(name).Holder.Private() || j.s.db.Node(name).Cleaning || j.s.db.Node(name).Quarantine != ""
	})
	return orders, err
}

// update follows a job's time limit, and gives up the nodes that it has lost.
func (j Jobs) update(r *state.Reservation, job scheduler.Job) error {
	if !r.End.Equal(job.End) {
		if err := j.s.change(r, func(r *state.Reservation) { r.End = job.End }); err != nil {
			return err
		}
	}
	still := map[string]bool{}
	for _, name := range j.nodesOf(job) {
		still[name] = true
	}
	// The lost nodes become a reservation of their own, which ends like any other.
	kept, lost := *r, *r
	kept.Nodes = slices.DeleteFunc(slices.Clone(r.Nodes), func(name string) bool { return !still[name] })
	lost.Nodes = slices.DeleteFunc(slices.Clone(r.Nodes), func(name string) bool { return still[name] })
	if len(lost.Nodes) == 0 {
		return nil
	} else if len(kept.Nodes) == 0 {
		return j.s.end(r, "the job lost its nodes")
	}
	lost.ID, lost.Phase, lost.Reason, lost.Revoked = 0, state.Ending, "the job shrank", time.Now()
	if err := j.s.db.SaveReservations(&kept, &lost); err != nil {
		return err
	}
	*r = kept
	j.s.adopt(&lost)
	return nil
}

// unfit returns the scheduler's nodes that must not get a new job. The caller holds s.mu.
func (j Jobs) unfit() map[string]bool {
	nodes := slices.DeleteFunc(slices.Clone(j.s.site().Nodes), func(n *site.Node) bool { return !n.Scheduler.Is(j.Scheduler) })
	statuses := j.s.nodes.Status(nodes)
	unfit := map[string]bool{}
	for _, status := range statuses {
		if len(status.Adopted) == 0 || status.Cleaning || status.Holder.Private() || status.Withheld() != "" {
			unfit[status.Name] = true
		}
	}
	for _, r := range j.s.live {
		for _, name := range r.Nodes {
			if r.Scheduler == j.Kind {
				unfit[name] = true
			}
		}
	}
	return unfit
}

// watchScheduledNodes asks for a poll whenever its orders would differ from the last.
func (s *Service) watchScheduledNodes() {
	for len(s.polls) > 0 {
		changed, settled := s.changed.Next(), s.nodes.Settled.Next()
		s.mu.Lock()
		for kind, p := range s.polls {
			if unfit := (Jobs{s, s.site().Schedulers[kind]}).unfit(); !maps.Equal(unfit, p.unfit) {
				p.unfit = unfit
				s.wantPoll(kind)
			}
		}
		s.mu.Unlock()
		select {
		case <-s.ctx.Done():
			return
		case <-changed:
		case <-settled:
		}
		time.Sleep(200 * time.Millisecond) // changes come in bursts
	}
}

// OfJob returns the reservation of a job's current run. If the start hook was missed, it has the poll look.
func (s *Service) OfJob(ctx context.Context, kind, id string) (state.Reservation, error) {
	asked := time.Now()
	var found *state.Reservation
	err := s.changed.Until(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, r := range s.live {
			if r.Scheduler == kind && r.Job == id && r.Phase != state.Ending && (found == nil || r.ID > found.ID) {
				found = new(*r)
			}
		}
		p := s.polls[kind]
		if found != nil || p == nil || p.reported.After(asked) {
			return true
		}
		s.wantPoll(kind)
		return false
	})
	switch {
	case found != nil:
		return *found, nil
	case errors.Is(err, context.DeadlineExceeded):
		return state.Reservation{}, fault.Conflict.Errorf("the server has not heard of %s job %s, and the scheduler's poll does not answer; tell an admin", kind, id)
	}
	return state.Reservation{}, fault.NotFound.Errorf("%s job %s has no reservation", kind, id)
}
