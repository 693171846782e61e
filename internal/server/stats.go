package server

import (
	"cmp"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/state"
)

// stepTimes lists the time that a node spent in each step, in the order of the steps.
func stepTimes(spent map[state.Step]time.Duration) []api.StepTime {
	var times []api.StepTime
	for _, step := range state.Steps {
		if d, ok := spent[step]; ok {
			times = append(times, api.StepTime{Step: string(step), Seconds: d.Round(time.Millisecond).Seconds()})
		}
	}
	return times
}

func median[T cmp.Ordered](values []T) (middle T) {
	if len(values) > 0 {
		middle = slices.Sorted(slices.Values(values))[len(values)/2]
	}
	return middle
}

// stats sums up the latest deployments: everyone's for an admin, else the caller's.
func (s *Server) stats(c *call, in *struct {
	Limit int `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}) (api.Stats, error) {
	owner, _ := c.scope("")
	recent, err := s.db.RecentDeployments(owner, in.Limit)
	if err != nil {
		return api.Stats{}, err
	}
	var (
		steps  = map[state.Step][]time.Duration{}
		nodes  = map[string]*api.NodeStats{}
		times  = map[string][]time.Duration{}
		ratios = map[string][]float64{}
	)
	for _, d := range recent {
		targets, err := s.db.Targets(d.ID)
		if err != nil {
			return api.Stats{}, err
		}
		var totals []time.Duration
		for _, t := range targets {
			if t.Step == state.Ready {
				totals = append(totals, t.Total())
			}
		}
		typical := median(totals)
		for _, t := range targets {
			if t.Step != state.Ready && t.Step != state.Failed {
				continue
			}
			n := cmp.Or(nodes[t.Node], &api.NodeStats{Node: t.Node})
			nodes[t.Node] = n
			n.Deployments++
			n.Retries += max(t.Attempt-1, 0)
			if t.Step == state.Failed {
				n.Failures++
				continue
			}
			// Images differ in size, so a node is compared with those that it was deployed with.
			times[t.Node], ratios[t.Node] = append(times[t.Node], t.Total()), append(ratios[t.Node], float64(t.Total())/float64(max(typical, 1)))
			for step, spent := range t.Spent {
				steps[step] = append(steps[step], spent)
			}
		}
	}
	medians := map[state.Step]time.Duration{}
	for step, all := range steps {
		medians[step] = median(all)
	}
	stats := api.Stats{Deployments: len(recent), Steps: stepTimes(medians)}
	for name, n := range nodes {
		n.Seconds, n.Slowness = median(times[name]).Round(time.Millisecond).Seconds(), median(ratios[name])
		stats.Nodes = append(stats.Nodes, *n)
	}
	slices.SortFunc(stats.Nodes, func(a, b api.NodeStats) int {
		return cmp.Or(cmp.Compare(b.Failures*a.Deployments, a.Failures*b.Deployments), cmp.Compare(b.Slowness, a.Slowness), nodeset.Compare(a.Node, b.Node))
	})
	return stats, nil
}
