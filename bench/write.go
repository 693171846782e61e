package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/progress"
	"github.com/deployer-hpc/deployer/testenv/loop"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

const (
	runs     = 5
	diskSize = 4 << 30
)

type writeResult struct {
	Case            string  `json:"case"`
	ImageBytes      int64   `json:"image_bytes"`
	ChunkBytes      int64   `json:"chunk_bytes"`
	TarZstBytes     int64   `json:"tar_zst_bytes"`
	ImportSeconds   float64 `json:"import_seconds"`
	DeployerSeconds float64 `json:"deployer_seconds"`
	BaselineSeconds float64 `json:"baseline_seconds"`
	Speedup         float64 `json:"speedup"`
}

// writeBench puts one tree on a blank disk in two ways.
type writeBench struct {
	site    *sim.Site
	image   api.Image
	version api.Version
	archive string // the tree as tar.zst
}

func benchWrite(ctx context.Context, tar *os.File) (writeResult, error) {
	result := writeResult{Case: "write"}
	site, err := sim.Start(sim.Config{Dir: os.TempDir(), Nodes: 1, DiskSize: diskSize, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return result, err
	}
	defer site.Close()
	b := writeBench{site: site, archive: filepath.Join(os.TempDir(), "image.tar.zst")}

	start := time.Now()
	image, err := site.Client.Upload(ctx, "bench", io.NewSectionReader(tar, 0, math.MaxInt64))
	if err != nil {
		return result, err
	}
	b.image = image
	result.ImportSeconds = median([]time.Duration{time.Since(start)})
	if b.version, err = site.Client.Register(ctx, api.Definition{Name: "bench", Image: image.Digest}); err != nil {
		return result, err
	}
	compress := exec.CommandContext(ctx, "zstd", "-q", "-T0", "-o", b.archive)
	compress.Stdin = tar
	if err := execute(compress); err != nil {
		return result, err
	}
	info, err := os.Stat(b.archive)
	if err != nil {
		return result, err
	}
	result.ImageBytes, result.ChunkBytes, result.TarZstBytes = image.Size, image.Stored, info.Size()

	var ours, theirs []time.Duration
	for i := range runs {
		deployed, err := b.deploy(ctx)
		if err != nil {
			return result, fmt.Errorf("deployer: %w", err)
		}
		unpacked, err := b.unpack(ctx)
		if err != nil {
			return result, fmt.Errorf("baseline: %w", err)
		}
		fmt.Printf("run %d: deployer %.2f s, mkfs and tar %.2f s\n", i+1, deployed.Seconds(), unpacked.Seconds())
		ours, theirs = append(ours, deployed), append(theirs, unpacked)
	}
	result.DeployerSeconds, result.BaselineSeconds = median(ours), median(theirs)
	result.Speedup = math.Floor(100*result.BaselineSeconds/result.DeployerSeconds) / 100
	return result, nil
}

// deploy times a whole deployment, from the request to its end, and then checks the disk.
func (b writeBench) deploy(ctx context.Context) (time.Duration, error) {
	node := b.site.Nodes[0]
	disk := node.Disks()[0]
	if err := errors.Join(b.clean(ctx), blank(disk)); err != nil {
		return 0, err
	}
	start := time.Now()
	d, err := b.site.Client.Deploy(ctx, api.DeployRequest{Environment: b.version.Ref, Nodes: "node-1"})
	if err == nil {
		d, err = progress.Follow(ctx, b.site.Client, d.ID, start, io.Discard)
	}
	elapsed := time.Since(start)
	if err != nil {
		return 0, err
	}
	if t := d.Nodes[0]; d.State != api.Done || t.Sent != b.image.Stored {
		return 0, fmt.Errorf("the node is %s after fetching %d of %d bytes: %s", t.Step, t.Sent, b.image.Stored, t.Error)
	}
	if err := execute(exec.CommandContext(ctx, "e2fsck", "-fn", disk.Path()+"p3")); err != nil {
		return 0, err
	}
	return elapsed, node.Mounted(func(dir string) error { return b.compare(ctx, dir) })
}

// clean has the server forget what the disk holds.
func (b writeBench) clean(ctx context.Context) error {
	_, err := b.site.Client.Clean(ctx, "node-1")
	for cleaning := true; cleaning && err == nil; time.Sleep(10 * time.Millisecond) {
		var nodes []api.Node
		nodes, err = b.site.Client.Nodes(ctx, "", "")
		cleaning = err == nil && nodes[0].Cleaning != nil
	}
	return err
}

// unpack times mkfs and tar, with every option that makes them quicker.
func (b writeBench) unpack(ctx context.Context) (time.Duration, error) {
	disk, err := loop.New(diskSize, 512)
	if err != nil {
		return 0, err
	}
	defer disk.Close()
	if err := blank(disk); err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		return 0, err
	}
	mounted := func(use func() error) error {
		if err := unix.Mount(disk.Path(), dir, "ext4", unix.MS_NOATIME, "noinit_itable,nobarrier,data=writeback"); err != nil {
			return err
		}
		return errors.Join(use(), unix.Unmount(dir, 0))
	}
	start := time.Now()
	if err := execute(exec.CommandContext(ctx, "mkfs.ext4", "-q", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1", disk.Path())); err != nil {
		return 0, err
	}
	if err := mounted(func() error { return execute(b.tar(ctx, dir, "-xp", "--xattrs", "--xattrs-include=*")) }); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	return elapsed, mounted(func() error { return b.compare(ctx, dir) })
}

// tar reads the archive through a zstd process of its own.
func (b writeBench) tar(ctx context.Context, dir string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "tar", append(args, "--numeric-owner", "--zstd", "-b", "2048", "-C", dir, "-f", b.archive)...)
}

// compare has GNU tar check a tree, but for the files that a deployment writes.
func (b writeBench) compare(ctx context.Context, dir string) error {
	args := []string{"--compare"}
	for _, name := range []string{"etc/machine-id", "etc/fstab", "etc/hosts", "multi-user.target.wants/ssh*.service", "multi-user.target.wants/systemd-networkd.service"} {
		args = append(args, "--exclude="+name)
	}
	return execute(b.tar(ctx, dir, args...))
}

func execute(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%.2000s", strings.Join(cmd.Args, " "), err, out)
	}
	return nil
}

// blank fills a disk with zeros. That also gives it its memory, which a real disk would not have to find while it is timed.
func blank(disk *loop.Device) error {
	zeros := make([]byte, 4<<20)
	for at := int64(0); at < diskSize; at += int64(len(zeros)) {
		if _, err := disk.Backing.WriteAt(zeros, at); err != nil {
			return err
		}
	}
	return nil
}
