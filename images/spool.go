package images

import (
	"bytes"
	"errors"
	"os"
)

// Spool is a nameless file beside the store, for content on its way in.
type Spool struct {
	file  *os.File
	store *Store
	size  int64
}

// NewSpool returns an empty Spool, which the caller must close.
func (s *Store) NewSpool() (*Spool, error) {
	f, err := os.CreateTemp(s.path("incoming"), "")
	if err != nil {
		return nil, err
	}
	return &Spool{file: f, store: s}, os.Remove(f.Name())
}

// Write appends p. Zeros take no room.
func (s *Spool) Write(p []byte) (n int, err error) {
	if len(bytes.TrimLeft(p, "\x00")) > 0 {
		if err = s.store.checkRoom(); err == nil {
			_, err = s.file.WriteAt(p, s.size)
		}
	}
	s.size += int64(len(p))
	return len(p), errors.Join(err, s.file.Truncate(s.size))
}

// ReadAt reads what was written.
func (s *Spool) ReadAt(p []byte, at int64) (int, error) { return s.file.ReadAt(p, at) }

// Close frees the file.
func (s *Spool) Close() error { return s.file.Close() }
