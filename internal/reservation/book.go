package reservation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/where"
)

// maxPerUser bounds the reservations that one user can have at a time, present and future.
const maxPerUser = 1000

// Request asks for nodes.
type Request struct {
	Nodes   []*site.Node // to choose from
	Count   int          // how many of them; 0 for all that match Where
	Where   string
	Same    []string  // properties in which they must be alike
	Start   time.Time // zero for now
	Soonest bool      // start later if need be
	Length  time.Duration
	With    []string
	Plan    *state.Deployment
}

// Reserve books nodes, and the time to clean them afterwards.
func (s *Service) Reserve(user identity.User, q Request) (state.Reservation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	r := state.Reservation{Owner: user.Name, With: q.With, Start: q.Start, Phase: state.Waiting, Created: now, Plan: q.Plan}
	if !q.Start.IsZero() && q.Start.Before(now.Add(-time.Minute)) {
		return r, fault.Invalid.Errorf("%s is in the past", clock(q.Start))
	}
	if r.Start.Before(now) {
		r.Start = now
	}
	if err := s.checkLimits(user, q.Length, r.Start.Sub(now)); err != nil {
		return r, err
	}
	candidates, err := s.candidates(q, now)
	if err != nil {
		return r, err
	}
	if q.Count == 0 {
		q.Count = len(candidates)
	}
	if q.Plan != nil {
		const maxPlan = 128 << 10 // it stays in memory
		if text, _ := json.Marshal(q.Plan); len(text) > maxPlan {
			return r, fault.Invalid.Errorf("a deployment that waits for its reservation may have %d KiB of settings; deploy once it has begun", maxPlan>>10)
		}
		if err := deploy.Check(*q.Plan, q.Count); err != nil {
			return r, err
		}
	}
	if r.Nodes = pick(candidates, q.Count, q.Same, r.Start, q.Length); r.Nodes == nil {
		later, nodes := soonest(candidates, q.Count, q.Same, r.Start, q.Length)
		if !q.Soonest || nodes == nil {
			return r, refusal(candidates, q, r.Start, later)
		}
		if err := s.checkLimits(user, q.Length, later.Sub(now)); err != nil {
			return r, err
		}
		r.Start, r.Nodes = later, nodes
	}
	r.End = r.Start.Add(q.Length)
	if err := s.db.SaveReservations(&r); err != nil {
		return r, err
	}
	s.adopt(new(r))
	return r, nil
}

func (s *Service) checkLimits(user identity.User, length, ahead time.Duration) error {
	limits, own := s.site().Reservations, 0
	for _, r := range s.live {
		if r.Owner == user.Name {
			own++
		}
	}
	switch {
	case length <= 0:
		return fault.Invalid.Errorf("a reservation must last some time")
	case user.Admin:
		return nil
	case length > limits.MaxLength:
		return fault.Forbidden.Errorf("a reservation may last %s at this site, not %s", limits.MaxLength, length.Round(time.Second))
	case ahead > limits.MaxAdvance:
		return fault.Forbidden.Errorf("a reservation may start at most %s from now at this site", limits.MaxAdvance)
	case ahead >= 0 && own >= maxPerUser:
		return fault.Forbidden.Errorf("you have %d reservations, which is the limit; release some", own)
	}
	return nil
}

func (s *Service) candidates(q Request, now time.Time) ([]*calendar, error) {
	all, err := s.calendars(q.Nodes, now)
	if err != nil {
		return nil, err
	}
	properties := make([]where.Properties, len(all))
	for i, c := range all {
		properties[i] = c.properties
	}
	for _, name := range q.Same {
		if err := where.CheckKnown(name, properties); err != nil {
			return nil, err
		}
	}
	if all, err = where.Filter(q.Where, all, properties); err == nil && len(all) == 0 {
		err = fault.Conflict.Errorf("no node matches %s; `deployer nodes --properties` shows what they have", q.Where)
	}
	return all, err
}

// refusal says why a request cannot be met at start, and when it could be.
func refusal(candidates []*calendar, q Request, start, later time.Time) error {
	var reasons []string
	nodes, free := map[string][]string{}, 0
	for _, c := range candidates {
		reason := c.withheld
		if t := c.clash(start, start.Add(q.Length), 0); reason == "" && t != nil {
			reason = t.what
		}
		if reason == "" {
			free++
			continue
		}
		if nodes[reason] == nil {
			reasons = append(reasons, reason)
		}
		nodes[reason] = append(nodes[reason], c.node.Name)
	}
	lines := []string{fmt.Sprintf("nodes wanted: %d, free: %d", q.Count, free)}
	if free >= q.Count {
		lines[0] += fmt.Sprintf(", but not %d with the same %s", q.Count, strings.Join(q.Same, " and "))
	}
	for _, reason := range reasons[:min(len(reasons), 8)] {
		lines = append(lines, fmt.Sprintf("  %.200s: %s", nodeset.Fold(nodes[reason]), reason))
	}
	if !later.IsZero() {
		lines = append(lines, fmt.Sprintf("the soonest time is %s; add --at soonest to take it", clock(later)))
	}
	return fault.Conflict.Errorf("%s", strings.Join(lines, "\n"))
}

// own returns a reservation that user may change. The caller holds s.mu.
func (s *Service) own(user identity.User, id int64) (*state.Reservation, error) {
	stored, err := s.db.Reservation(id)
	if err != nil {
		return nil, err
	}
	if stored.Owner != user.Name && !user.Admin {
		return nil, fault.Forbidden.Errorf("%s is %s's", Describe(stored), stored.Owner)
	}
	if stored.Phase != state.Waiting && stored.Phase != state.Active {
		return nil, fault.Forbidden.Errorf("%s has ended: %s", Describe(stored), stored.Reason)
	}
	return s.live[id], nil
}

// Extend moves a reservation's end later.
func (s *Service) Extend(user identity.User, id int64, by time.Duration) (state.Reservation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.own(user, id)
	if err != nil {
		return state.Reservation{}, err
	}
	if r.Scheduler != "" {
		return *r, fault.Invalid.Errorf("%s lasts as long as the job; ask %s for more time", Describe(*r), r.Scheduler)
	}
	end := r.End.Add(by)
	if by <= 0 {
		return *r, fault.Invalid.Errorf("an extension must add time")
	}
	if err := s.checkLimits(user, end.Sub(r.Start), -1); err != nil {
		return *r, err
	}
	calendars, err := s.calendars(s.known(r.Nodes), time.Now())
	if err != nil {
		return *r, err
	}
	if i := slices.IndexFunc(calendars, func(c *calendar) bool { return c.clash(r.End, end, r.ID) != nil }); i >= 0 {
		c := calendars[i]
		return *r, fault.Conflict.Errorf("%s is %s; it must be free %s before that, for its own cleaning",
			c.node.Name, c.clash(r.End, end, r.ID).what, c.cleanTime)
	}
	err = s.change(r, func(r *state.Reservation) { r.End = end })
	return *r, err
}

// Release ends a reservation now.
func (s *Service) Release(user identity.User, id int64) (state.Reservation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.own(user, id)
	if err != nil {
		return state.Reservation{}, err
	}
	err = s.end(r, "released by "+user.Name)
	return *r, err
}
