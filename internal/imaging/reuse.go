package imaging

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/ext4"
)

// candidate is a chunk of the new image, and where the disk may still hold it.
type candidate struct {
	number int
	from   []ext4.Extent
}

// candidates sorts the chunks that both images have into those that stay, and
// those that move towards the start or the end of the disk, each in ascending order.
func candidates(previous, next *images.Manifest) (stay, down, up []candidate) {
	places := map[images.Sum][]images.Chunk{}
	for _, c := range previous.Chunks {
		places[c.ID] = append(places[c.ID], c)
	}
	var shift int64 // of the last chunk: of several copies, the one that moved along with it is best
	for number, c := range next.Chunks {
		copies := places[c.ID]
		if len(copies) == 0 {
			continue
		}
		to := int64(c.Extents[0].Start)
		i, _ := slices.BinarySearchFunc(copies, to-shift, func(c images.Chunk, start int64) int { return int(int64(c.Extents[0].Start) - start) })
		from := copies[min(i, len(copies)-1)].Extents
		shift = to - int64(from[0].Start)
		switch {
		case slices.Equal(from, c.Extents):
			stay = append(stay, candidate{number, from})
		case shift < 0:
			down = append(down, candidate{number, from})
		default:
			up = append(up, candidate{number, from})
		}
	}
	return stay, down, up
}

// window is how many chunks are read before any of them is written.
const window = 32

// reuse puts in place the chunks that the disk still holds from the previous
// image, and returns which those are. Each is checked by reading it.
//
// Both images keep files in one order, so moving chunks as memmove moves bytes
// overwrites none that is still needed. Where files changed order some may be
// lost, which the check notices: they are then fetched like any other.
func (p partition) reuse(ctx context.Context, img Image) ([]bool, error) {
	placed := make([]bool, len(img.Manifest.Chunks))
	if img.Previous == nil {
		return placed, nil
	}
	stay, down, up := candidates(img.Previous, img.Manifest)
	slices.Reverse(up)
	memory := alignedBuffer(window * images.MaxChunkSize)
	for part := range slices.Chunk(slices.Concat(stay, down, up), window) {
		each := func(work func(c images.Chunk, from candidate, data []byte) error) error {
			var g errgroup.Group
			g.SetLimit(Workers())
			for i, from := range part {
				c := img.Manifest.Chunks[from.number]
				g.Go(func() error { return work(c, from, memory[i*images.MaxChunkSize:][:c.Size()]) })
			}
			return cmp.Or(g.Wait(), ctx.Err())
		}
		if err := each(func(c images.Chunk, from candidate, data []byte) error {
			// A block that cannot be read may well be written.
			placed[from.number] = p.transfer(p.disk.direct.ReadAt, from.from, data) == nil && sha256.Sum256(data) == c.ID
			return nil
		}); err != nil {
			return nil, err
		}
		if err := each(func(c images.Chunk, from candidate, data []byte) error {
			if !placed[from.number] {
				return nil
			}
			defer img.Written.Add(c.Size())
			if slices.Equal(from.from, c.Extents) {
				return nil
			}
			return p.transfer(p.disk.direct.WriteAt, c.Extents, data)
		}); err != nil {
			return nil, err
		}
	}
	return placed, nil
}
