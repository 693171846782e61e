package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/progress"
	"github.com/deployer-hpc/deployer/testenv/loop"
	"github.com/deployer-hpc/deployer/testenv/netns"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

// rig is a simulated site, with everything in memory and gone with this process.
type rig struct {
	*sim.Site
	ctx  context.Context
	rate int64
	// If the disks do not fit in memory, only so much of their root partitions is given memory in advance.
	inUse int64
	// working is how much memory a node takes besides its disk.
	working int
}

// enter returns in private namespaces, with the tars open. What came before it happens twice.
func enter(diskOptions string, tars ...string) (files []*os.File, err error) {
	netns.Reexec()
	for _, name := range tars {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, errors.Join(unix.Mount("tmpfs", os.TempDir(), "tmpfs", 0, "size=90%"), unix.Mount("tmpfs", loop.Dir, "tmpfs", 0, "size=90%,"+diskOptions))
}

// newRig returns with the nodes adopted, and waiting in the agent.
func newRig(ctx context.Context, c sim.Config) (*rig, error) {
	c.Dir, c.Log = os.TempDir(), slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	site, err := sim.Start(c)
	if err != nil {
		return nil, err
	}
	surveys, err := site.Client.Survey(ctx, firstNodes(c.Nodes))
	if err == nil {
		_, err = site.Client.Adopt(ctx, surveys)
	}
	return &rig{Site: site, ctx: ctx, rate: c.LinkRate, working: 256 << 20}, err
}

func firstNodes(count int) string { return fmt.Sprintf("node-[1-%d]", count) }

// diskFor leaves a little room for a tree to be used, since disks take memory.
func diskFor(f *os.File) int64 {
	const block = 4096
	var size int64
	for r := tar.NewReader(f); ; {
		h, err := r.Next()
		if err != nil {
			break
		}
		size += (h.Size+block-1)/block*block + 512 // and an inode
	}
	_, _ = f.Seek(0, io.SeekStart)
	return size*9/8>>20<<20 + 830<<20
}

// payload is one tree, in deployer's form and in that of the baselines.
type payload struct {
	ImageBytes    int64   `json:"image_bytes"`
	ChunkBytes    int64   `json:"chunk_bytes"`
	TarZstBytes   int64   `json:"tar_zst_bytes"`
	ImportSeconds float64 `json:"import_seconds"`

	environment, archive string
}

func (r *rig) load(name string, tar io.ReadSeeker) (p payload, err error) {
	var image api.Image
	imported, err := measure(func() (err error) {
		image, err = r.Client.Upload(r.ctx, name, struct{ io.Reader }{tar}) // which must not be closed
		return err
	})
	if err != nil {
		return p, err
	}
	version, err := r.Client.Register(r.ctx, api.Definition{Name: name, Image: image.Digest})
	if err != nil {
		return p, err
	}
	archive := filepath.Join(os.TempDir(), name+".tar.zst")
	compress := exec.CommandContext(r.ctx, "zstd", "-q", "-T0", "-o", archive)
	compress.Stdin = tar
	if _, err := tar.Seek(0, io.SeekStart); err != nil {
		return p, err
	}
	if err := execute(compress); err != nil {
		return p, err
	}
	info, err := os.Stat(archive)
	if err != nil {
		return p, err
	}
	return payload{image.Size, image.Stored, info.Size(), imported.Seconds, version.Ref, archive}, nil
}

// metered is measure, with the traffic on the links if there are any.
func (r *rig) metered(work func() error) (sample, error) {
	if r.Port == nil {
		return measure(work)
	}
	var sent int64
	received := make([]int64, len(r.Nodes))
	count := func(sign int64) error {
		bytes, _, err := r.Port.Traffic()
		sent += sign * bytes
		for i, n := range r.Nodes {
			_, bytes, failure := n.Port.Traffic()
			received[i], err = received[i]+sign*bytes, errors.Join(err, failure)
		}
		return err
	}
	if err := count(-1); err != nil {
		return sample{}, err
	}
	s, err := measure(work)
	err = errors.Join(err, count(+1))
	s.ServerSent = sent
	for _, bytes := range received {
		s.NodeReceived = max(s.NodeReceived, bytes)
	}
	return s, err
}

// deploy times a whole deployment to the first nodes, from the request to its end, and then checks their disks.
func (r *rig) deploy(p payload, nodes int) (sample, error) {
	var d api.Deployment
	s, err := r.metered(func() (err error) {
		if d, err = r.Client.Deploy(r.ctx, api.DeployRequest{Environment: p.environment, Nodes: firstNodes(nodes)}); err == nil {
			d, err = progress.Follow(r.ctx, r.Client, d.ID, time.Now(), io.Discard)
		}
		return err
	})
	if err != nil {
		return s, err
	}
	for _, t := range d.Nodes {
		if t.Step != api.StepReady {
			return s, fmt.Errorf("%s is %s: %s", t.Node, t.Step, t.Error)
		}
	}
	return s, r.verify(p, r.Nodes[:nodes])
}

// deployAfresh is deploy to disks that hold nothing.
func (r *rig) deployAfresh(p payload, nodes int) (sample, error) {
	if err := r.clean(nodes); err != nil {
		return sample{}, err
	}
	return r.deploy(p, nodes)
}

// blank fills a disk with zeros. That gives it its memory, which a real one would not have to find while it is timed.
func (r *rig) blank(_ int, n *sim.Node) error {
	disk, zeros := n.Disks()[0].Backing, make([]byte, 1<<20)
	var at int64
	end, err := disk.Seek(0, io.SeekEnd)
	if r.inUse > 0 {
		at, end = imaging.RootStart, imaging.RootStart+r.inUse
	}
	for ; at < end && err == nil; at += int64(len(zeros)) {
		_, err = disk.WriteAt(zeros, at)
	}
	return err
}

// clean erases the nodes that were used, and leaves them in the agent, the first of them blank.
func (r *rig) clean(nodes int) error {
	_, err := r.Client.Clean(r.ctx, firstNodes(len(r.Nodes)))
	for cleaning := true; cleaning && err == nil; time.Sleep(10 * time.Millisecond) {
		var all []api.Node
		all, err = r.Client.Nodes(r.ctx, "", "")
		cleaning = false
		for _, n := range all {
			cleaning = cleaning || n.Cleaning != nil
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(each(r.Nodes[:nodes], 2, r.blank), r.warm(nodes))
}

// warm readies the memory that so many nodes will work in. A hypervisor takes back large free blocks, and
// each of their pages then costs many times what it does on a real node. Holding on to every 64th page keeps them small.
func (r *rig) warm(nodes int) error {
	memory, err := unix.Mmap(-1, 0, nodes*r.working, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	for block := range slices.Chunk(memory, 256<<10) {
		err = errors.Join(err, unix.Madvise(block[os.Getpagesize():], unix.MADV_DONTNEED))
	}
	return err
}

func each(nodes []*sim.Node, atOnce int, work func(i int, n *sim.Node) error) error {
	var g errgroup.Group
	g.SetLimit(atOnce)
	for i, n := range nodes {
		g.Go(func() error { return work(i, n) })
	}
	return g.Wait()
}

func (r *rig) verify(p payload, nodes []*sim.Node) error {
	return each(nodes, 2, func(_ int, n *sim.Node) error {
		return errors.Join(
			execute(exec.CommandContext(r.ctx, "e2fsck", "-fn", n.Disks()[0].Path()+"p4")),
			n.Mounted(func(dir string) error { return r.compare(p, dir) }))
	})
}

// compare has GNU tar check a tree, but for the files that a deployment writes.
func (r *rig) compare(p payload, dir string) error {
	args := []string{"--compare", "--numeric-owner", "--zstd", "-b", "2048", "-C", dir, "-f", p.archive}
	for _, name := range []string{"etc/machine-id", "etc/fstab", "etc/hosts", "multi-user.target.wants/ssh*.service", "multi-user.target.wants/systemd-networkd.service"} {
		args = append(args, "--exclude="+name)
	}
	return execute(exec.CommandContext(r.ctx, "tar", args...))
}
