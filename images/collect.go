package images

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// Steady runs a short piece of work during which Collect removes nothing. It must not be nested.
func (s *Store) Steady(work func() error) error {
	s.steady.RLock()
	defer s.steady.RUnlock()
	return work()
}

// Digests lists the images.
func (s *Store) Digests() (digests []string, _ error) {
	entries, err := os.ReadDir(s.path("images"))
	for _, e := range entries {
		digests = append(digests, "sha256:"+e.Name())
	}
	return digests, err
}

// Collect removes the images that needed does not list, and the chunks that neither the others nor an import use.
// It calls needed twice: most of the work is done before the store is held still.
func (s *Store) Collect(needed func() ([]string, error)) (freed int64, _ error) {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	paths, err := filepath.Glob(s.path("chunks", "*", "*"))
	if err != nil {
		return 0, err
	}
	unused := make(map[Sum]bool, len(paths))
	for _, path := range paths {
		if id := (Sum{}); id.UnmarshalText([]byte(filepath.Base(path))) == nil {
			unused[id] = true
		}
	}
	kept := map[string]bool{}
	mark := func() error {
		digests, err := needed()
		for _, digest := range digests {
			if kept[digest] {
				continue
			}
			// Without its manifest, any chunk might be this image's.
			m, err := s.Manifest(digest)
			if err != nil {
				return err
			}
			for _, c := range m.Chunks {
				delete(unused, c.ID)
			}
			kept[digest] = true
		}
		return err
	}
	if err := mark(); err != nil {
		return 0, err
	}

	s.steady.Lock()
	defer s.steady.Unlock()
	if err := mark(); err != nil {
		return 0, err
	}
	for in := range s.imports {
		in.mu.Lock()
		for id := range in.staged {
			delete(unused, id)
		}
		in.mu.Unlock()
	}
	if err := s.removeImages(kept); err != nil {
		return 0, err
	}
	for id := range unused {
		info, err := os.Stat(s.chunkPath(id))
		if err = errors.Join(err, os.Remove(s.chunkPath(id))); err != nil {
			return freed, err
		}
		freed += info.Size()
	}
	return freed, nil
}

// removeImages takes each away in one rename, and durably, before its chunks may go.
func (s *Store) removeImages(kept map[string]bool) error {
	digests, err := s.Digests()
	if err != nil {
		return err
	}
	bin, err := s.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	for _, digest := range slices.DeleteFunc(digests, func(d string) bool { return kept[d] }) {
		if dir, err := s.imageDir(digest); err == nil {
			if err := os.Rename(dir, filepath.Join(bin, digest)); err != nil {
				return err
			}
		}
	}
	return syncDir(s.path("images"))
}
