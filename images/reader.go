package images

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/deployer-hpc/deployer/images/ext4"
	"github.com/deployer-hpc/deployer/images/tree"
)

// Reader reads the files of one image. It keeps one chunk, so it is quickest
// in the order of Files, and is for one goroutine.
type Reader struct {
	Manifest *Manifest
	Files    []File

	store  *Store
	spans  []span // by block
	loaded *Chunk
	data   []byte
}

// span is a run of blocks in a chunk.
type span struct {
	ext4.Extent
	chunk  *Chunk
	offset int64
}

// Open returns a Reader of an image.
func (s *Store) Open(digest string) (_ *Reader, err error) {
	r := &Reader{store: s, data: make([]byte, MaxChunkSize)}
	if r.Manifest, err = s.Manifest(digest); err != nil {
		return nil, err
	}
	for i := range r.Manifest.Chunks {
		c, offset := &r.Manifest.Chunks[i], int64(0)
		for _, e := range c.Extents {
			r.spans, offset = append(r.spans, span{e, c, offset}), offset+e.Size()
		}
	}
	slices.SortFunc(r.spans, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
	r.Files, err = s.Files(digest)
	return r, err
}

// Find returns the file with a path, or nil.
func (r *Reader) Find(path string) *File {
	if i, found := slices.BinarySearchFunc(r.Files, path, func(f File, path string) int { return tree.Compare(f.Path, path) }); found {
		return &r.Files[i]
	}
	return nil
}

// Content returns the bytes of one of the image's regular files.
func (r *Reader) Content(f File) io.Reader {
	return io.LimitReader(&content{r, f.Extents, 0}, f.Size)
}

// Archive returns the image as a tree that can be edited.
func (r *Reader) Archive() (*tree.Archive, error) {
	a := tree.NewArchive()
	for i := range r.Files {
		f := &r.Files[i]
		if err := a.PutFrom(f.Entry, func() (io.Reader, error) { return r.Content(*f), nil }); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// WriteTar rebuilds an image's canonical tar from its index and chunks.
func (s *Store) WriteTar(w io.Writer, digest string) error {
	r, err := s.Open(digest)
	if err != nil {
		return err
	}
	a, err := r.Archive()
	if err == nil {
		_, err = a.WriteTo(w)
	}
	return err
}

// from returns the data from a block to the end of its span.
func (r *Reader) from(block uint32) ([]byte, error) {
	i, found := slices.BinarySearchFunc(r.spans, block, func(s span, block uint32) int {
		return cmp.Compare(min(max(block, s.Start), s.Start+s.Count-1), block)
	})
	if !found {
		return nil, fmt.Errorf("the index is %w: no chunk has block %d", ErrDamaged, block)
	}
	s := r.spans[i]
	if r.loaded != s.chunk {
		r.loaded = nil
		chunk, err := r.store.load(*s.chunk)
		if err == nil {
			_, err = chunk.Unpack(r.data)
		}
		if err != nil {
			return nil, err
		}
		r.loaded = s.chunk
	}
	return r.data[s.offset+int64(block-s.Start)*ext4.BlockSize : s.offset+s.Size()], nil
}

func (s *Store) load(c Chunk) (Verified, error) {
	stored, err := os.ReadFile(s.chunkPath(c.ID))
	if err != nil {
		return Verified{}, err
	}
	return c.Verify(stored)
}

// content is a file that goes on with zeros for ever.
type content struct {
	image   *Reader
	extents []ext4.FileExtent // those that are not behind it
	at      int64
}

func (c *content) Read(p []byte) (n int, _ error) {
	defer func() { c.at += int64(n) }()
	start := func() int64 { return int64(c.extents[0].Logical) * ext4.BlockSize }
	if len(c.extents) > 0 && c.at >= start()+c.extents[0].Size() {
		c.extents = c.extents[1:]
	}
	if len(c.extents) == 0 || c.at < start() {
		if len(c.extents) > 0 {
			p = p[:min(int64(len(p)), start()-c.at)]
		}
		clear(p)
		return len(p), nil
	}
	e, into := c.extents[0], c.at-start()
	data, err := c.image.from(e.Start + uint32(into/ext4.BlockSize))
	if err != nil {
		return 0, err
	}
	return copy(p[:min(int64(len(p)), e.Size()-into)], data[into%ext4.BlockSize:]), nil
}
