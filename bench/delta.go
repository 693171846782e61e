package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/deployer-hpc/deployer/testenv/sim"
)

type deltaResult struct {
	Case  string `json:"case"`
	Nodes int    `json:"nodes"`
	payload
	AddedBytes   int64   `json:"added_bytes"` // to the image
	Deployer     sample  `json:"deployer"`
	SentFraction float64 `json:"sent_fraction"` // what a node received, over the tar.zst
	rivals
}

func benchRedeploy(ctx context.Context, o options) (deltaResult, error) {
	tar, err := buildTar(ctx, o.tar, mpiTree)
	if err != nil {
		return deltaResult{}, err
	}
	return benchDelta(ctx, o, "redeploy", tar)
}

func benchUpdate(ctx context.Context, o options) (deltaResult, error) {
	tar, err := buildTar(ctx, o.tar, mpiTree)
	if err != nil {
		return deltaResult{}, err
	}
	updated, err := buildTar(ctx, o.updated, updatedTree)
	if err != nil {
		return deltaResult{}, err
	}
	return benchDelta(ctx, o, "update", tar, updated)
}

// use does to a file system what a boot and a day's work do: it changes every
// inode's access time, edits and replaces files, and writes logs and results.
const use = `cd "$DIR"
find . -xdev -exec touch -ach {} +
mkdir -p var/log/journal root/results
head -c 16M /dev/urandom >var/log/journal/system.journal
for f in etc/passwd etc/profile etc/motd var/lib/dpkg/status etc/ld.so.cache; do echo '# edited' >>$f; done
sed -i s/a/b/ etc/login.defs etc/ssh/sshd_config
rm -f usr/bin/nano usr/bin/less
sync -f .
for i in $(seq 50); do head -c 1M /dev/urandom >root/results/$i; done`

// benchDelta deploys the last tree to nodes that run the first, and have been used.
func benchDelta(ctx context.Context, o options, name string, tars ...string) (result deltaResult, err error) {
	r, payloads, err := linked(ctx, o, tars...)
	if err != nil {
		return result, err
	}
	defer r.Close()
	old, p := payloads[0], payloads[len(payloads)-1]
	result = deltaResult{Case: name, Nodes: len(r.Nodes), payload: p, AddedBytes: p.ImageBytes - old.ImageBytes}
	deployed := false
	if result.Deployer, err = repeat("deployer", o.times(3), func() (sample, error) {
		var err error
		if !deployed {
			_, err = r.deployAfresh(old, len(r.Nodes))
		} else if old != p {
			_, err = r.deploy(old, len(r.Nodes))
		}
		if deployed = true; err != nil {
			return sample{}, err
		}
		return r.deployOverUsed(p)
	}); err != nil {
		return result, err
	}
	result.SentFraction = cost(float64(result.Deployer.NodeReceived), float64(p.TarZstBytes))
	result.rivals, err = r.race(o, p, result.Deployer, chain, udpcast)
	return result, err
}

func (r *rig) deployOverUsed(p payload) (sample, error) {
	onDisks := func(work func(dir string) error) error {
		return each(r.Nodes, 2, func(_ int, n *sim.Node) error { return n.Mounted(work) })
	}
	if err := onDisks(func(dir string) error { return shell(r.ctx, nil, use, "DIR="+dir) }); err != nil {
		return sample{}, err
	}
	s, err := r.deploy(p, len(r.Nodes))
	if err != nil {
		return s, err
	}
	return s, onDisks(func(dir string) error {
		if _, err := os.Stat(filepath.Join(dir, "root/results")); !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("the user's files survived (error: %w)", err)
		}
		return nil
	})
}
