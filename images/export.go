package images

import (
	"fmt"
	"io"
	"os"

	"github.com/deployer-hpc/deployer/images/ext4"
	"github.com/deployer-hpc/deployer/images/tree"
)

// WriteTar rebuilds an image's canonical tar from its index and chunks.
func (s *Store) WriteTar(w io.Writer, digest string) error {
	m, err := s.Manifest(digest)
	if err != nil {
		return err
	}
	files, err := s.Files(digest)
	if err != nil {
		return err
	}
	tar := tree.NewWriter(w)
	data := &dataReader{store: s, chunks: m.Chunks, buf: make([]byte, MaxChunkSize)}
	for _, f := range files {
		if err := tar.WriteEntry(f.Entry); err != nil {
			return err
		}
		if f.Type == tree.File {
			if err := data.copyFile(tar, f); err != nil {
				return fmt.Errorf("%q: %w", f.Path, err)
			}
		}
	}
	return tar.Close()
}

// dataReader walks the chunks once, since file data lies in the order of the index.
type dataReader struct {
	store  *Store
	chunks []Chunk
	buf    []byte
	rest   []byte
}

func (d *dataReader) copyFile(w io.Writer, f File) error {
	var hole [ext4.BlockSize]byte
	extents := f.Extents
	for logical, left := uint32(0), f.Size; left > 0; logical, left = logical+1, left-ext4.BlockSize {
		if len(extents) > 0 && logical == extents[0].Logical+extents[0].Count {
			extents = extents[1:]
		}
		block := hole[:]
		if len(extents) > 0 && logical >= extents[0].Logical {
			var err error
			if block, err = d.nextBlock(); err != nil {
				return err
			}
		}
		if _, err := w.Write(block[:min(left, ext4.BlockSize)]); err != nil {
			return err
		}
	}
	return nil
}

func (d *dataReader) nextBlock() ([]byte, error) {
	if len(d.rest) == 0 {
		if len(d.chunks) == 0 {
			return nil, io.ErrUnexpectedEOF
		}
		stored, err := os.ReadFile(d.store.chunkPath(d.chunks[0].ID))
		if err != nil {
			return nil, err
		}
		chunk, err := d.chunks[0].Verify(stored)
		if err != nil {
			return nil, err
		}
		if d.rest, err = chunk.Unpack(d.buf); err != nil {
			return nil, err
		}
		d.chunks = d.chunks[1:]
	}
	block := d.rest[:ext4.BlockSize]
	d.rest = d.rest[ext4.BlockSize:]
	return block, nil
}
