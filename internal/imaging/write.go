package imaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"uuid"

	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/ext4"
)

// Source supplies an image's chunks.
type Source interface {
	// Fetch calls put until it has had each missing chunk once, in any order and from
	// any goroutine. A call takes up to BatchSize bytes of content, and keeps none.
	Fetch(ctx context.Context, missing *bitset.BitSet, put func([]images.Verified) error) error
}

// Image is what to write.
type Image struct {
	Manifest *images.Manifest
	Previous *images.Manifest // what the disk was last given, or nil
	Source   Source
	RootSize int64         // from RootSize
	Scratch  int64         // where the scratch partition starts, or 0 for none
	Written  *atomic.Int64 // counts bytes as they reach the disk
	// Kit, if set, writes what the partition KitLabel is to hold.
	Kit func(io.Writer) error
}

// Preload partitions the disk and puts the image's chunks in its root partition.
// That makes no file system yet, but spares a later Write from fetching them.
func (d *Disk) Preload(ctx context.Context, img Image) error {
	root := partition{d, region{RootStart, img.RootSize}}
	if root.size < img.Manifest.Layout.MinSize() || root.start+root.size > cmp.Or(img.Scratch, d.size-mib) || img.Scratch >= usableEnd(d.size) {
		return fmt.Errorf("%s: a root partition of %d bytes does not suit both image and disk", d.name, root.size)
	}
	if err := d.writeTable(root.region, img.Scratch); err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	if img.Kit != nil {
		g.Go(func() error { return partition{d, kitRegion}.fill(img.Kit) })
	}
	g.Go(func() error { return root.writeChunks(ctx, img) })
	return g.Wait()
}

// Write puts the image on the disk, as a file system of the root partition's
// size, and returns its new UUID. Nothing of an earlier one is part of it.
func (d *Disk) Write(ctx context.Context, img Image) (uuid.UUID, error) {
	if err := d.Preload(ctx, img); err != nil {
		return uuid.Nil(), err
	}
	id := uuid.New()
	return id, img.Manifest.Layout.Seal(partition{d, region{RootStart, img.RootSize}}, img.RootSize, id, time.Now())
}

// Workers is how many batches are unpacked and written at once.
func Workers() int { return min(max(2*runtime.NumCPU(), 4), 16) }

// BatchSize is the most that is written with about one request. It is the size of a huge page.
const BatchSize = 2 * mib

// hugePages returns memory that goes to the disk in one segment a batch, rather than 512.
func hugePages(batches int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, batches*BatchSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE)
	}
	return memory, err
}

func (p partition) writeChunks(ctx context.Context, img Image) error {
	placed, err := p.reuse(ctx, img)
	if err != nil {
		return err
	}
	missing := bitset.New(uint(len(placed)))
	for number := range placed {
		missing.SetTo(uint(number), !placed[number])
	}
	memory, err := hugePages(Workers())
	if err != nil {
		return err
	}
	defer unix.Munmap(memory)
	buffers := make(chan []byte, Workers())
	for buf := range slices.Chunk(memory, BatchSize) {
		buffers <- buf
	}
	return img.Source.Fetch(ctx, missing, func(chunks []images.Verified) error {
		buf := <-buffers
		defer func() { buffers <- buf }()
		written, err := p.writeBatch(chunks, buf)
		img.Written.Add(written)
		return err
	})
}

func (p partition) writeBatch(chunks []images.Verified, buf []byte) (size int64, _ error) {
	var extents []ext4.Extent
	for _, c := range chunks {
		if _, err := c.Unpack(buf[size:]); err != nil {
			return 0, err
		}
		size += c.Size()
		for _, e := range c.Extents {
			extents = ext4.Append(extents, e)
		}
	}
	return size, p.transfer(p.disk.direct.WriteAt, extents, buf)
}

// transfer reads or writes the extents of the partition, one after the other in data.
func (p partition) transfer(move func([]byte, int64) (int, error), extents []ext4.Extent, data []byte) error {
	for _, e := range extents {
		if e.Offset()+e.Size() > p.size || e.Size() > int64(len(data)) {
			return errors.New("the image reaches outside the partition")
		}
		if _, err := move(data[:e.Size()], p.start+e.Offset()); err != nil {
			return err
		}
		data = data[e.Size():]
	}
	return nil
}
