package imaging

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/ext4"
)

// Source supplies an image's chunks.
type Source interface {
	// Fetch appends to buf the stored forms of count of the manifest's chunks, from number first on.
	Fetch(ctx context.Context, first, count int, buf *bytes.Buffer) error
}

// Image is what to write.
type Image struct {
	Manifest *images.Manifest
	Previous *images.Manifest // what the disk was last given, or nil
	Source   Source
	RootSize int64         // from RootSize
	Written  *atomic.Int64 // counts bytes as they reach the disk
}

// Preload partitions the disk and puts the image's chunks in its root partition.
// That makes no file system yet, but spares a later Write from fetching them.
func (d *Disk) Preload(ctx context.Context, img Image) error {
	root := partition{d, region{rootStart, img.RootSize}}
	if root.size < img.Manifest.Layout.MinSize() || root.start+root.size+mib > d.size {
		return fmt.Errorf("%s: a root partition of %d bytes does not suit both image and disk", d.name, root.size)
	}
	if err := d.writeTable(root.region); err != nil {
		return err
	}
	return root.writeChunks(ctx, img)
}

// Write puts the image on the disk, as a file system of the root partition's
// size, and returns its new UUID. Nothing of an earlier one is part of it.
func (d *Disk) Write(ctx context.Context, img Image) (uuid.UUID, error) {
	if err := d.Preload(ctx, img); err != nil {
		return uuid.Nil, err
	}
	id := uuid.New()
	return id, img.Manifest.Layout.Seal(partition{d, region{rootStart, img.RootSize}}, img.RootSize, id, time.Now())
}

// Workers is how many batches are in flight at once. Each takes up to 6 MiB.
func Workers() int { return min(max(2*runtime.NumCPU(), 4), 16) }

// batchSize is the most that is fetched with one request, and written with about one. It is the size of a huge page.
const batchSize = 2 * mib

// batch is some consecutive chunks.
type batch struct {
	first  int
	chunks []images.Chunk
}

// batches covers the chunks that are not placed yet.
func batches(chunks []images.Chunk, placed []bool) chan batch {
	all := make(chan batch, len(chunks))
	defer close(all)
	for first := 0; first < len(chunks); {
		if placed[first] {
			first++
			continue
		}
		end, size := first+1, chunks[first].Size()
		for ; end < len(chunks) && !placed[end] && size+chunks[end].Size() <= batchSize; end++ {
			size += chunks[end].Size()
		}
		all <- batch{first, chunks[first:end]}
		first = end
	}
	return all
}

func (p partition) writeChunks(ctx context.Context, img Image) error {
	placed, err := p.reuse(ctx, img)
	if err != nil {
		return err
	}
	todo := batches(img.Manifest.Chunks, placed)
	g, ctx := errgroup.WithContext(ctx)
	for range Workers() {
		g.Go(func() error {
			// A huge page goes to the disk as one segment, rather than 512.
			buf, err := unix.Mmap(-1, 0, batchSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
			if err != nil {
				return err
			}
			defer unix.Munmap(buf)
			_ = unix.Madvise(buf, unix.MADV_HUGEPAGE)
			stored := bytes.NewBuffer(make([]byte, 0, batchSize+batchSize/64))
			for b := range todo {
				stored.Reset()
				if err := cmp.Or(ctx.Err(), img.Source.Fetch(ctx, b.first, len(b.chunks), stored)); err != nil {
					return err
				}
				written, err := p.writeBatch(b.chunks, stored, buf)
				if err != nil {
					return err
				}
				img.Written.Add(written)
			}
			return nil
		})
	}
	return g.Wait()
}

func (p partition) writeBatch(chunks []images.Chunk, stored *bytes.Buffer, buf []byte) (size int64, _ error) {
	var extents []ext4.Extent
	for _, c := range chunks {
		if _, err := c.Decode(stored.Next(int(c.Stored.Size)), buf[size:]); err != nil {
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
