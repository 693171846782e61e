package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/testenv/crowd"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

// footprint is the least that the server had in a tenth of the cycles.
type footprint struct {
	Goroutines  float64 `json:"goroutines"`
	Descriptors float64 `json:"descriptors"`
	Heap        float64 `json:"live_heap_bytes"`
	RSS         float64 `json:"rss_bytes"`
}

type cyclesResult struct {
	Cycles int       `json:"cycles"`
	Early  footprint `json:"second_tenth"`
	Late   footprint `json:"last_tenth"`
}

func benchCycles(ctx context.Context, o options) (r cyclesResult, _ error) {
	netns.Reexec()
	r.Cycles = max(o.times(200), 10)
	err := withCrowd(ctx, crowd.Config{Nodes: cmp.Or(o.nodes, 4), SiteLines: "power_on_rate = 1000"}, func(c *crowded) error {
		surveys, err := c.api.Survey(ctx, c.all())
		if err == nil {
			_, err = c.api.Adopt(ctx, surveys)
		}
		for tenth := 1; tenth <= 10 && err == nil; tenth++ {
			r.Late = footprint{math.Inf(1), math.Inf(1), math.Inf(1), math.Inf(1)}
			for i := 0; i < r.Cycles/10 && err == nil; i++ {
				err = cmp.Or(c.cycle(ctx), c.lower(ctx, &r.Late))
			}
			if fmt.Printf("%+.0f\n", r.Late); tenth == 2 {
				r.Early = r.Late
			}
		}
		return err
	})
	return r, err
}

func (c *crowded) lower(ctx context.Context, f *footprint) error {
	for name, least := range map[string]*float64{
		"go_goroutines": &f.Goroutines, "process_open_fds": &f.Descriptors, "go_gc_heap_live_bytes": &f.Heap, "process_resident_memory_bytes": &f.RSS,
	} {
		now, err := c.metric(ctx, name)
		if err != nil {
			return err
		}
		*least = min(*least, now)
	}
	return nil
}

// cycle reserves, deploys, releases, and waits until the nodes are clean.
func (c *crowded) cycle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	r, err := c.api.Reserve(ctx, api.ReserveRequest{Nodes: c.all(), Length: api.LengthOf(time.Hour), Deploy: &api.DeployRequest{Environment: "tiny"}})
	if err == nil {
		r, err = c.api.AwaitStart(ctx, r, func() {})
	}
	if err != nil {
		return err
	}
	if d, err := c.follow(ctx, api.Deployment{ID: r.Deployment}); err != nil || d.State != api.Done {
		return cmp.Or(err, fmt.Errorf("a deployment failed: %+v", d.Nodes))
	}
	if _, err = c.api.Release(ctx, r.ID); err != nil {
		return err
	}
	for {
		time.Sleep(20 * time.Millisecond)
		nodes, err := c.api.Nodes(ctx, "", "")
		if err != nil || !slices.ContainsFunc(nodes, func(n api.Node) bool { return n.State != "standby" || n.Holder != "" }) {
			return err
		}
	}
}
