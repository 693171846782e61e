package imaging

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/images"
)

// Source supplies an image's chunks.
type Source interface {
	// Fetch appends the stored form of the manifest's chunk number n to buf.
	Fetch(ctx context.Context, n int, buf *bytes.Buffer) error
}

// Image is what to write.
type Image struct {
	Manifest *images.Manifest
	Source   Source
	RootSize int64         // from RootSize
	Written  *atomic.Int64 // counts bytes as they reach the disk
}

// Write partitions the disk and puts the image in its root partition, as a file
// system of the partition's size. It returns that file system's new UUID.
func (d *Disk) Write(ctx context.Context, img Image) (uuid.UUID, error) {
	root := partition{d, region{rootStart, img.RootSize}}
	if root.size < img.Manifest.Layout.MinSize() || root.start+root.size+mib > d.size {
		return uuid.Nil, fmt.Errorf("%s: a root partition of %d bytes does not suit both image and disk", d.name, root.size)
	}
	if err := d.writeTable(root.region); err != nil {
		return uuid.Nil, err
	}
	if err := root.writeChunks(ctx, img); err != nil {
		return uuid.Nil, err
	}
	id := uuid.New()
	return id, img.Manifest.Layout.Seal(root, root.size, id, time.Now())
}

// Workers is how many chunks are in flight at once. Each takes about 2 MiB.
func Workers() int { return min(max(2*runtime.NumCPU(), 6), 16) }

func (p partition) writeChunks(ctx context.Context, img Image) error {
	var next atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	for range Workers() {
		g.Go(func() error {
			var stored bytes.Buffer
			buf := alignedBuffer(images.MaxChunkSize + 4096)
			for ctx.Err() == nil {
				n := int(next.Add(1) - 1)
				if n >= len(img.Manifest.Chunks) {
					return nil
				}
				stored.Reset()
				if err := img.Source.Fetch(ctx, n, &stored); err != nil {
					return err
				}
				chunk := img.Manifest.Chunks[n]
				data, err := chunk.Decode(stored.Bytes(), buf)
				if err != nil {
					return err
				}
				if err := p.writeChunk(chunk, data); err != nil {
					return err
				}
				img.Written.Add(int64(len(data)))
			}
			return ctx.Err()
		})
	}
	return g.Wait()
}

func (p partition) writeChunk(c images.Chunk, data []byte) error {
	for _, e := range c.Extents {
		if e.Offset()+e.Size() > p.size {
			return fmt.Errorf("chunk %.12s lies outside the partition", c.ID)
		}
		if _, err := p.disk.direct.WriteAt(data[:e.Size()], p.start+e.Offset()); err != nil {
			return err
		}
		data = data[e.Size():]
	}
	return nil
}
