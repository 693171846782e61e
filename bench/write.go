package main

import (
	"context"
	"errors"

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
	tar, err := buildTar(ctx, o.tar, "mpi")
	if err != nil {
		return result, err
	}
	tars, err := enter("huge=always", tar)
	if err != nil {
		return result, err
	}
	size := diskFor(tars[0])
	r, err := newRig(ctx, sim.Config{Nodes: 1, DiskSize: size, FullKit: true})
	if err != nil {
		return result, err
	}
	defer r.Close()
	if result.payload, err = r.load("bench", tars[0]); err != nil {
		return result, err
	}
	// This gives the disk its memory, which a real one would not have to find while it is timed.
	blank := func(n *sim.Node) (err error) {
		zeros := make([]byte, 1<<20)
		for at := int64(0); at < size && err == nil; at += int64(len(zeros)) {
			_, err = n.Disks()[0].Backing.WriteAt(zeros, at)
		}
		return err
	}
	deploy := func() (sample, error) {
		if err := errors.Join(r.clean(), blank(r.Nodes[0])); err != nil {
			return sample{}, err
		}
		return r.deploy(result.payload, 1)
	}
	var ours, theirs series
	for range o.times(5) {
		if err := ours.take("deployer", deploy); err != nil {
			return result, err
		}
		if err := theirs.take(local.name, func() (sample, error) { return r.baseline(local, result.payload, blank) }); err != nil {
			return result, err
		}
	}
	result.Deployer, result.Baseline = ours.median(), theirs.median()
	result.Speedup = speedup(result.Baseline.Seconds, result.Deployer.Seconds)
	return result, nil
}
