package reservation

import (
	"fmt"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/where"
)

// calendar is when one node is taken.
type calendar struct {
	node       *site.Node
	properties where.Properties
	withheld   string // why it cannot be reserved at all
	cleanTime  time.Duration
	taken      []span
}

// span is a time in which a node is held, or being cleaned afterwards.
type span struct {
	from, until time.Time
	reservation int64
	what        string
}

// calendars returns one for each node. The caller holds s.mu.
func (s *Service) calendars(nodes []*site.Node, now time.Time) ([]*calendar, error) {
	statuses := s.nodes.Status(nodes)
	// What is overdue may still take a while.
	notOver := func(t time.Time) time.Time {
		return slices.MaxFunc([]time.Time{t, now.Add(time.Second)}, time.Time.Compare)
	}
	all := make([]*calendar, len(nodes))
	byName := map[string]*calendar{}
	for i, status := range statuses {
		c := &calendar{node: nodes[i], properties: where.Of(nodes[i], status.Hardware), withheld: withheld(nodes[i], status), cleanTime: s.nodes.CleanTime(status.Node)}
		if status.Progress != nil {
			until := notOver(status.Progress.Until)
			c.taken = append(c.taken, span{until: until, what: "being cleaned until about " + clock(until)})
		}
		all[i], byName[status.Name] = c, c
	}
	for _, r := range s.live {
		from, end := r.Start, notOver(r.End)
		if r.Phase == state.Ending {
			end = now
		}
		what := fmt.Sprintf("reserved by %s from %s until %s, and then cleaned", r.Owner, clock(from), clock(end))
		for _, name := range r.Nodes {
			if c := byName[name]; c != nil && (r.Phase != state.Ending || !r.Granted.IsZero()) {
				c.taken = append(c.taken, span{from, end.Add(c.cleanTime), r.ID, what})
			}
		}
	}
	return all, nil
}

func withheld(n *site.Node, status deploy.NodeStatus) string {
	switch {
	case n.Scheduler != nil:
		return "reserved only through " + n.Scheduler.Kind
	case len(status.Adopted) == 0:
		return "not adopted yet; an admin must run `deployer nodes adopt`"
	}
	return status.Withheld()
}

// clash returns what is in the way of holding the node from start to end and cleaning it, leaving aside one reservation.
func (c *calendar) clash(start, end time.Time, except int64) *span {
	for i, t := range c.taken {
		if (except == 0 || t.reservation != except) && start.Before(t.until) && t.from.Before(end.Add(c.cleanTime)) {
			return &c.taken[i]
		}
	}
	return nil
}

// pick returns count nodes that are free for a time and, unless same is empty, alike in those properties.
func pick(candidates []*calendar, count int, same []string, start time.Time, length time.Duration) []string {
	alike := map[string][]string{}
candidates:
	for _, c := range candidates {
		if c.withheld != "" || c.clash(start, start.Add(length), 0) != nil {
			continue
		}
		var key string
		for _, name := range same {
			value, ok := c.properties[name]
			if !ok {
				continue candidates
			}
			key += where.Text(value) + "\x00"
		}
		if alike[key] = append(alike[key], c.node.Name); len(alike[key]) == count {
			return alike[key]
		}
	}
	return nil
}

// soonest returns the first time after start at which pick succeeds, which can only be when some span ends.
func soonest(candidates []*calendar, count int, same []string, start time.Time, length time.Duration) (time.Time, []string) {
	var times []time.Time
	for _, c := range candidates {
		for _, t := range c.taken {
			// Whole seconds, so that nodes of one reservation mostly share a time.
			if until := t.until.Truncate(time.Second).Add(time.Second); until.After(start) {
				times = append(times, until)
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	for _, t := range slices.CompactFunc(times, time.Time.Equal) {
		if nodes := pick(candidates, count, same, t, length); nodes != nil {
			return t, nodes
		}
	}
	return time.Time{}, nil
}
