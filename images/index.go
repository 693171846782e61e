package images

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/images/ext4"
	"github.com/deployer-hpc/deployer/images/tree"
)

// File is one line of an image's index.
type File struct {
	tree.Entry
	Sum     [32]byte // SHA-256 of a regular file's content
	Extents []ext4.FileExtent
}

// encodeIndex uses gob because JSON cannot carry names that are not UTF-8.
func encodeIndex(files []File) ([]byte, error) {
	var buf bytes.Buffer
	enc := gob.NewEncoder(&buf)
	for i := range files {
		if err := enc.Encode(&files[i]); err != nil {
			return nil, err
		}
	}
	return encoder().EncodeAll(buf.Bytes(), nil), nil
}

// Index opens an image's index, for ReadIndex.
func (s *Store) Index(digest string) (io.ReadCloser, error) {
	dir, err := s.imageDir(digest)
	if err != nil {
		return nil, err
	}
	return os.Open(filepath.Join(dir, "index"))
}

// Files returns an image's index, in canonical order.
func (s *Store) Files(digest string) ([]File, error) { return ReadIndex(s.Index(digest)) }

// ReadIndex decodes and closes an index, unless there was an error in opening it.
func ReadIndex(f io.ReadCloser, err error) ([]File, error) {
	if err != nil {
		return nil, err
	}
	defer f.Close()
	z, err := zstd.NewReader(f)
	if err != nil {
		return nil, err
	}
	defer z.Close()
	var files []File
	for dec := gob.NewDecoder(z); ; {
		var file File
		if err := dec.Decode(&file); errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, fmt.Errorf("the image's index: %w", err)
		}
		files = append(files, file)
	}
}
