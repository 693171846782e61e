package main

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/bundle"
)

type snapshotResult struct {
	Case string `json:"case"`
	payload
	Deployer    sample  `json:"deployer"`
	Tar         sample  `json:"tar_zstd"`
	Speedup     float64 `json:"speedup"`
	StoreGrowth float64 `json:"store_growth"` // the most in any run, over the image's chunks
}

// change adds 20 MB that do not compress, in files all over the tree, and edits some.
const change = `cd "$DIR"
for dir in etc opt root usr/bin usr/lib usr/lib/x86_64-linux-gnu usr/include usr/local/bin usr/share var/lib; do
	mkdir -p $dir
	for i in $(seq 10); do head -c 200000 /dev/urandom >$dir/new-$i; done
done
for f in etc/profile etc/motd var/lib/dpkg/status; do echo '# edited' >>$f; done`

func benchSnapshot(ctx context.Context, o options) (result snapshotResult, err error) {
	tar, err := buildTar(ctx, o.tar, mpiTree)
	if err != nil {
		return result, err
	}
	o.nodes = 1
	r, payloads, err := linked(ctx, o, tar)
	if err != nil {
		return result, err
	}
	defer r.Close()
	p, n := payloads[0], r.Nodes[0]
	result = snapshotResult{Case: "snapshot", payload: p}
	if _, err := r.deployAfresh(p, 1); err != nil {
		return result, err
	}
	var ours, theirs series
	for range o.times(3) {
		if err := n.Mounted(func(dir string) error { return shell(ctx, nil, change, "DIR="+dir) }); err != nil {
			return result, err
		}
		var taken api.Snapshot
		if err := ours.take("deployer", func() (sample, error) {
			return r.metered(func() (err error) {
				taken, err = r.Client.Snapshot(ctx, api.SnapshotRequest{Node: n.Name(), Name: "snapshot"})
				return err
			})
		}); err != nil {
			return result, err
		}
		if err := n.Mounted(func(dir string) error {
			if err := r.compareStored(taken.Version.Image, dir); err != nil {
				return err
			}
			return theirs.take("tar and zstd", func() (sample, error) { return r.pullTar(dir) })
		}); err != nil {
			return result, err
		}
		removed, err := r.Client.Remove(ctx, taken.Version.Ref)
		if err != nil {
			return result, err
		}
		result.StoreGrowth = max(result.StoreGrowth, cost(float64(removed.Freed), float64(p.ChunkBytes)))
	}
	result.Deployer, result.Tar = ours.median(), theirs.median()
	result.Speedup = speedup(result.Tar.Seconds, result.Deployer.Seconds)
	return result, nil
}

// pullTar is Grid'5000's method, less its SSH and the registering.
func (r *rig) pullTar(dir string) (sample, error) {
	archive := filepath.Join(os.TempDir(), "pulled.tar.zst")
	defer os.Remove(archive)
	return r.metered(func() error {
		g, ctx := errgroup.WithContext(r.ctx)
		g.Go(func() error { return shell(ctx, r.Port, listen+` >"$ARCHIVE"`, "ARCHIVE="+archive) })
		g.Go(func() error {
			return shell(ctx, r.Nodes[0].Port, `tar -c --xattrs --xattrs-include='*' --numeric-owner -b 2048 -C "$DIR" . | zstd -q -T0 --long=30 -6 | `+buffer+" | "+sendToNext,
				"DIR="+dir, "NEXT="+r.Addr().String())
		})
		return g.Wait()
	})
}

// compareStored has GNU tar check a node against an image on the server.
func (r *rig) compareStored(digest, dir string) error {
	f, err := os.CreateTemp("", "")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := bundle.WriteTarZst(r.ctx, r.Client, digest, f); err != nil {
		return err
	}
	return r.compare(payload{archive: f.Name()}, dir)
}
