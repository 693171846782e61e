package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

type scaleResult struct {
	Case  string `json:"case"`
	Nodes int    `json:"nodes"`
	payload
	One          sample  `json:"one"`
	All          sample  `json:"all"`
	Faulty       sample  `json:"with_faults"` // until the healthy nodes are ready
	Growth       float64 `json:"growth"`
	FaultyGrowth float64 `json:"growth_with_faults"`
	ServerCopies float64 `json:"server_copies"`
}

func benchScale(ctx context.Context, o options) (result scaleResult, err error) {
	tar, err := buildTar(ctx, o.tar, mpiTree)
	if err != nil {
		return result, err
	}
	tars, err := enter("huge=never", tar)
	if err != nil {
		return result, err
	}
	small, err := shrink(tars[0], 50e6)
	if err != nil {
		return result, err
	}
	result = scaleResult{Case: "scale", Nodes: cmp.Or(o.nodes, 64)}
	r, err := newRig(ctx, sim.Config{Nodes: result.Nodes, DiskSize: 1 << 30, LinkRate: cmp.Or(o.mbit, 10) * 1e6, MTU: 9000,
		SiteLines: `cleaning { erase = "quick" }`}) // zeros might fill the memory
	if err != nil {
		return result, err
	}
	defer r.Close()
	p, err := r.load("small", small)
	if err != nil {
		return result, err
	}
	result.payload, r.inUse, r.working = p, p.ImageBytes, 128<<20
	if result.One, err = repeat("1 node", o.times(3), func() (sample, error) { return r.deployAfresh(p, 1) }); err != nil {
		return result, err
	}
	if result.All, err = repeat("all nodes", o.times(3), func() (sample, error) { return r.deployAfresh(p, result.Nodes) }); err != nil {
		return result, err
	}
	midway := time.Duration(result.One.Seconds / 2 * float64(time.Second))
	if result.Faulty, err = repeat("with faults", o.times(3), func() (sample, error) { return r.deployWithFaults(p, midway) }); err != nil {
		return result, err
	}
	result.Growth, result.FaultyGrowth = cost(result.All.Seconds, result.One.Seconds), cost(result.Faulty.Seconds, result.One.Seconds)
	result.ServerCopies = cost(float64(result.All.ServerSent), float64(result.One.ServerSent))
	return result, nil
}

// deployWithFaults gives the first node a tenth of the rate, and midway has every tenth fall silent.
func (r *rig) deployWithFaults(p payload, midway time.Duration) (sample, error) {
	slow := r.Nodes[0]
	var doomed, healthy []*sim.Node
	for i, n := range r.Nodes[1:] {
		if i%10 == 0 {
			doomed = append(doomed, n)
		} else {
			healthy = append(healthy, n)
		}
	}
	if err := errors.Join(r.clean(len(r.Nodes)), slow.Port.SetRate(r.rate/10)); err != nil {
		return sample{}, err
	}
	var d api.Deployment
	s, err := r.metered(func() (err error) {
		if d, err = r.Client.Deploy(r.ctx, api.DeployRequest{Environment: p.environment, Nodes: firstNodes(len(r.Nodes))}); err != nil {
			return err
		}
		time.Sleep(midway)
		for _, n := range doomed {
			err = errors.Join(err, n.Port.Plug(false))
			n.CutPower()
		}
		return errors.Join(err, r.awaitReady(d.ID, healthy))
	})
	if err != nil {
		return s, err
	}
	_, err = r.Client.Cancel(r.ctx, d.ID)
	return s, errors.Join(err, slow.Port.SetRate(r.rate), each(doomed, 1, func(_ int, n *sim.Node) error { return n.Port.Plug(true) }), r.verify(p, healthy))
}

func (r *rig) awaitReady(deployment int64, nodes []*sim.Node) error {
	for waiting := true; waiting; time.Sleep(100 * time.Millisecond) {
		d, err := r.Client.Deployment(r.ctx, deployment)
		if err != nil {
			return err
		}
		waiting = false
		for _, t := range d.Nodes {
			if !slices.ContainsFunc(nodes, func(n *sim.Node) bool { return n.Name() == t.Node }) {
				continue
			}
			if t.Step == api.StepFailed {
				return fmt.Errorf("%s failed: %s", t.Node, t.Error)
			}
			waiting = waiting || t.Step != api.StepReady
		}
	}
	return nil
}
