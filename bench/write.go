package main

import (
	"context"

	"github.com/deployer-hpc/deployer/testenv/sim"
)

type writeResult struct {
	Case string `json:"case"`
	payload
	Deployer sample  `json:"deployer"`
	Baseline sample  `json:"baseline"`
	Speedup  float64 `json:"speedup"`
}

// benchWrite puts one tree on a blank disk in two ways, with no link in between.
func benchWrite(ctx context.Context, o options) (result writeResult, err error) {
	result.Case = "write"
	tar, err := buildTar(ctx, o.tar, mpiTree)
	if err != nil {
		return result, err
	}
	tars, err := enter("huge=always", tar)
	if err != nil {
		return result, err
	}
	r, err := newRig(ctx, sim.Config{Nodes: 1, DiskSize: diskFor(tars[0]), FullKit: true})
	if err != nil {
		return result, err
	}
	defer r.Close()
	if result.payload, err = r.load("bench", tars[0]); err != nil {
		return result, err
	}
	var ours, theirs series
	for range o.times(5) {
		if err := ours.take("deployer", func() (sample, error) { return r.deployAfresh(result.payload, 1) }); err != nil {
			return result, err
		}
		if err := theirs.take(local.name, func() (sample, error) { return r.baseline(local, result.payload) }); err != nil {
			return result, err
		}
	}
	result.Deployer, result.Baseline = ours.median(), theirs.median()
	result.Speedup = speedup(result.Baseline.Seconds, result.Deployer.Seconds)
	return result, nil
}
