package images

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"lukechampine.com/blake3"

	"github.com/deployer-hpc/deployer/images/ext4"
)

// InvalidError is an import's failure that lies in the tar, not in the store.
type InvalidError struct{ Err error }

func (e *InvalidError) Error() string { return e.Err.Error() }
func (e *InvalidError) Unwrap() error { return e.Err }

// ErrTooLarge ends an import that would add more than it may.
var ErrTooLarge = errors.New("the image is too large")

// Import converts a canonical tar in one pass and stores it. No path in the tar
// is ever opened or made. A failed import leaves nothing behind.
func (s *Store) Import(ctx context.Context, tar io.Reader) (*Manifest, error) {
	return s.ImportIf(ctx, tar, math.MaxInt64, func(_ *Manifest, commit func() error) error { return commit() })
}

// ImportIf is Import of at most room new bytes. admit may commit the image, and make it needed before Collect can look.
func (s *Store) ImportIf(ctx context.Context, tar io.Reader, room int64, admit func(m *Manifest, commit func() error) error) (*Manifest, error) {
	dir, err := s.Scratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	in := &incoming{store: s, dir: dir, staged: map[Sum]func() (Stored, error){}}
	in.room.Store(room)
	s.changeImports(func() { s.imports[in] = true })
	defer s.changeImports(func() { delete(s.imports, in) })
	result, err := in.convert(ctx, tar)
	if err != nil {
		return nil, err
	}
	m := &result.Manifest
	return m, s.Steady(func() error { return admit(m, func() error { return in.commit(m, result.Index) }) })
}

func (s *Store) changeImports(change func()) {
	s.steady.RLock()
	defer s.steady.RUnlock()
	s.importsMu.Lock()
	defer s.importsMu.Unlock()
	change()
}

// incoming holds an import's new chunks aside until all of it is known to be good.
type incoming struct {
	store *Store
	dir   string
	room  atomic.Int64

	mu     sync.Mutex
	staged map[Sum]func() (Stored, error) // so that a repeated chunk is written once
}

func (in *incoming) convert(ctx context.Context, tar io.Reader) (*converted, error) {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(2*runtime.GOMAXPROCS(0) + 4) // some of them wait in fsync
	var chunks []*Chunk
	result, convertErr := in.store.convert(ctx, tar, func(lent []byte, extents []ext4.Extent) {
		if ctx.Err() != nil {
			return
		}
		c, data := &Chunk{Extents: extents}, bytes.Clone(lent)
		chunks = append(chunks, c)
		workers.Go(func() error { return in.stage(c, data) })
	})
	cancelled := ctx.Err()
	if err := cmp.Or(workers.Wait(), cancelled, convertErr); err != nil {
		return nil, err
	}
	for _, c := range chunks {
		result.Manifest.Chunks = append(result.Manifest.Chunks, *c)
	}
	return result, nil
}

func (in *incoming) stage(c *Chunk, data []byte) (err error) {
	c.ID = sha256.Sum256(data)
	in.store.steady.RLock() // so that Collect either spares the chunk, or is done with it
	in.mu.Lock()
	write, ok := in.staged[c.ID]
	if !ok {
		write = sync.OnceValues(func() (Stored, error) { return in.write(c.ID, data) })
		in.staged[c.ID] = write
	}
	in.mu.Unlock()
	in.store.steady.RUnlock()
	c.Stored, err = write()
	return err
}

// write stages a chunk unless the store has a sound copy. A damaged one is thus replaced.
func (in *incoming) write(id Sum, data []byte) (Stored, error) {
	stored, err := os.ReadFile(in.store.chunkPath(id))
	if err != nil || !unpacksTo(stored, data) {
		if stored = encoder().EncodeAll(data, nil); !unpacksTo(stored, data) {
			return Stored{}, fmt.Errorf("chunk %.12s did not survive compression; check this machine's memory", id)
		}
		if in.room.Add(-int64(len(stored))) < 0 {
			return Stored{}, ErrTooLarge
		}
		if err = in.store.checkRoom(); err == nil {
			err = writeDurably(filepath.Join(in.dir, id.String()), stored)
		}
	}
	return Stored{int64(len(stored)), blake3.Sum256(stored)}, err
}

// spareRoom is left free, for whatever shares the store's file system: the server's database, above all.
const spareRoom = 512 << 20

func (s *Store) checkRoom() error {
	var fs unix.Statfs_t
	if err := unix.Statfs(s.dir, &fs); err != nil || fs.Bavail*uint64(fs.Bsize) >= spareRoom {
		return err
	}
	return fmt.Errorf("the image store is full: under %d MiB are left in %s", spareRoom>>20, s.dir)
}

// commit publishes the chunks and then, in one rename, the image that names them.
func (in *incoming) commit(m *Manifest, index []byte) error {
	touched := map[string]bool{in.store.path("chunks"): true}
	for _, c := range m.Chunks {
		to := in.store.chunkPath(c.ID)
		if dir := filepath.Dir(to); !touched[dir] {
			touched[dir] = true
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return err
			}
		}
		// A chunk that was not staged is in the store already.
		if err := os.Rename(filepath.Join(in.dir, c.ID.String()), to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	manifest, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := errors.Join(
		writeDurably(filepath.Join(in.dir, "manifest"), manifest),
		writeDurably(filepath.Join(in.dir, "index"), index),
	); err != nil {
		return err
	}
	touched[in.dir] = true
	for dir := range touched {
		if err := syncDir(dir); err != nil {
			return err
		}
	}
	to, err := in.store.imageDir(m.Digest)
	if err != nil {
		return err
	}
	if err = os.Rename(in.dir, to); errors.Is(err, fs.ErrExist) { // perhaps with damage, which this mends
		move := func(name string) error { return os.Rename(filepath.Join(in.dir, name), filepath.Join(to, name)) }
		err = errors.Join(move("index"), move("manifest"), syncDir(to))
	}
	if err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

func writeDurably(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

func syncDir(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
