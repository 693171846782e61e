package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"weak"

	"github.com/google/renameio/v2"
)

const storeFormat = "1"

// Store is a directory of images. Nothing in it is rewritten, unless it is damaged:
//
//	format                     the format version
//	chunks/ab/abcd…            one zstd frame, named by its content's SHA-256
//	images/DIGEST/manifest     JSON
//	images/DIGEST/index        the files, as a zstd-compressed gob stream
//	incoming/                  imports in progress
type Store struct {
	// Converter is a command that runs Convert. If it is set, no tar is parsed in this process.
	Converter []string

	dir        string
	collecting sync.Mutex
	steady     sync.RWMutex // Collect holds it to remove things
	importsMu  sync.Mutex   // taken inside steady
	imports    map[*incoming]bool
	sharing    sync.Mutex
	shared     map[string]sharedManifest // by digest
}

// CheckFormat fails for a store that this release cannot read. It changes nothing.
func CheckFormat(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, "format"))
	if format := strings.TrimSpace(string(data)); err == nil && format != storeFormat {
		return fmt.Errorf("the image store %s has format %.20q, but this deployer reads format %s; use a newer deployer", dir, format, storeFormat)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// OpenStore opens the store in dir, or makes one. Only one process may have it open.
func OpenStore(dir string) (*Store, error) {
	s := &Store{dir: dir, imports: map[*incoming]bool{}, shared: map[string]sharedManifest{}}
	if err := CheckFormat(dir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(s.path("format")); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if err := renameio.WriteFile(s.path("format"), []byte(storeFormat+"\n"), 0o600); err != nil {
			return nil, err
		}
	}
	if err := os.RemoveAll(s.path("incoming")); err != nil {
		return nil, err
	}
	for _, sub := range []string{"chunks", "images", "incoming"} {
		if err := os.MkdirAll(s.path(sub), 0o700); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Store) path(parts ...string) string {
	return filepath.Join(s.dir, filepath.Join(parts...))
}

func (s *Store) chunkPath(id Sum) string {
	name := id.String()
	return s.path("chunks", name[:2], name)
}

func (s *Store) imageDir(digest string) (string, error) {
	var sum Sum
	if err := sum.UnmarshalText([]byte(strings.TrimPrefix(digest, "sha256:"))); err != nil {
		return "", err
	}
	return s.path("images", sum.String()), nil
}

// Manifest loads the manifest of an image.
func (s *Store) Manifest(digest string) (*Manifest, error) {
	dir, err := s.imageDir(digest)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(dir, "manifest"))
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", digest, err)
	}
	var m Manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("image %s: manifest: %w", digest, err)
	}
	for _, c := range m.Chunks {
		if c.Stored.Size <= 0 || c.Stored.Size > 2*MaxChunkSize || c.Size() > MaxChunkSize {
			return nil, fmt.Errorf("image %s: its manifest is %w", digest, ErrDamaged)
		}
	}
	return &m, nil
}

type sharedManifest struct {
	weak.Pointer[Manifest]
	from fs.FileInfo
}

// SharedManifest is Manifest for many who hold it at once. It must not be changed.
func (s *Store) SharedManifest(digest string) (*Manifest, error) {
	dir, err := s.imageDir(digest)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(filepath.Join(dir, "manifest"))
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", digest, err)
	}
	s.sharing.Lock()
	defer s.sharing.Unlock()
	old := s.shared[digest]
	if m := old.Value(); m != nil && os.SameFile(old.from, info) && old.from.ModTime().Equal(info.ModTime()) {
		return m, nil
	}
	m, err := s.Manifest(digest)
	s.shared[digest] = sharedManifest{weak.Make(m), info}
	return m, err
}

// ReadChunk fills buf, which has its stored size, with the stored form of a chunk. Chunk.Verify checks it.
func (s *Store) ReadChunk(id Sum, buf []byte) error {
	f, err := os.Open(s.chunkPath(id))
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.ReadFull(f, buf); err != nil {
		return fmt.Errorf("%s: %w", f.Name(), err)
	}
	return nil
}
