package images

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// Hold runs work, during which nothing is collected. Imports go on.
func (s *Store) Hold(work func() error) error {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	return work()
}

// Held tells whether a collection would have to wait.
func (s *Store) Held() bool {
	free := s.collecting.TryLock()
	if free {
		s.collecting.Unlock()
	}
	return !free
}

// Scratch makes a directory on the store's disk, which the next OpenStore removes if the caller has not.
func (s *Store) Scratch() (string, error) { return os.MkdirTemp(s.path("incoming"), "") }

// Export gives add, once each, the files that make a store of some images. It fails at a damaged one.
func (s *Store) Export(digests []string, add func(name string, content []byte) error) error {
	addFile := func(path string) error {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(s.dir, path)
		return add(name, content)
	}
	if err := addFile(s.path("format")); err != nil {
		return err
	}
	seen := map[Sum]bool{}
	for _, digest := range digests {
		m, err := s.Manifest(digest)
		if err != nil {
			return err
		}
		for _, c := range m.Chunks {
			if seen[c.ID] {
				continue
			}
			stored := make([]byte, c.Stored.Size)
			if err = s.ReadChunk(c.ID, stored); err == nil {
				_, err = c.Verify(stored)
			}
			if name, _ := filepath.Rel(s.dir, s.chunkPath(c.ID)); err == nil {
				err = add(name, stored)
			}
			if seen[c.ID] = true; err != nil {
				return fmt.Errorf("image %s: %w", digest, err)
			}
		}
		dir, _ := s.imageDir(digest)
		if err := cmp.Or(addFile(filepath.Join(dir, "index")), addFile(filepath.Join(dir, "manifest"))); err != nil {
			return err
		}
	}
	return nil
}
