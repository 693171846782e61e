package main

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/testenv/loop"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

// linked returns a rig of eight nodes on links of 100 Mbit/s, which holds the trees.
func linked(ctx context.Context, o options, names ...string) (*rig, []payload, error) {
	tars, err := enter("huge=always", names...)
	if err != nil {
		return nil, nil, err
	}
	if o.disks != "" {
		if err := unix.Mount(o.disks, loop.Dir, "", unix.MS_BIND, ""); err != nil {
			return nil, nil, fmt.Errorf("-disks %s: %w", o.disks, err)
		}
	}
	r, err := newRig(ctx, sim.Config{Nodes: cmp.Or(o.nodes, 8), DiskSize: diskFor(tars[0]), LinkRate: cmp.Or(o.mbit, 100) * 1e6, FullKit: true})
	if err != nil {
		return nil, nil, err
	}
	if o.disks != "" {
		r.inUse = 1 // there is no memory to give them
	}
	payloads := make([]payload, len(tars))
	for i, tar := range tars {
		if payloads[i], err = r.load("tree"+string(rune('a'+i)), tar); err != nil {
			return nil, nil, err
		}
	}
	return r, payloads, nil
}

type fanoutResult struct {
	Case  string `json:"case"`
	Nodes int    `json:"nodes"`
	payload
	Wire         sample  `json:"wire"`
	Deployer     sample  `json:"deployer"`
	WireRatio    float64 `json:"wire_ratio"`
	ServerCopies float64 `json:"server_copies"` // its traffic over that of the one copy
	AgentMiB     int64   `json:"agent_rss_mib"`
	rivals
}

func benchFanout(ctx context.Context, o options) (result fanoutResult, err error) {
	tar, err := buildTar(ctx, o.tar, mpiTree)
	if err != nil {
		return result, err
	}
	r, payloads, err := linked(ctx, o, tar)
	if err != nil {
		return result, err
	}
	defer r.Close()
	p := payloads[0]
	result = fanoutResult{Case: "fanout", Nodes: len(r.Nodes), payload: p}
	if result.Wire, err = repeat("one TCP copy", 1, func() (sample, error) { return r.wire(p) }); err != nil {
		return result, err
	}
	if result.Deployer, err = repeat("deployer", o.times(3), func() (sample, error) { return r.deployAfresh(p, len(r.Nodes)) }); err != nil {
		return result, err
	}
	result.WireRatio = cost(result.Deployer.Seconds, result.Wire.Seconds)
	result.ServerCopies = cost(float64(result.Deployer.ServerSent), float64(result.Wire.ServerSent))
	for _, n := range r.Nodes {
		result.AgentMiB = max(result.AgentMiB, n.AgentMemory()>>20)
	}
	result.rivals, err = r.race(o, p, result.Deployer, chain, udpcast, plainHTTP)
	return result, err
}
