// Package cache keeps files that are slow to make, for a limited time.
package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

const lockPoll = 100 * time.Millisecond

// Cache is a directory of files of one kind. Several processes may share it.
type Cache struct {
	dir    string
	maxAge time.Duration
}

// New returns the cache in root/kind. With an empty root, nothing is kept.
func New(root, kind string, maxAge time.Duration) Cache {
	if root == "" {
		return Cache{}
	}
	return Cache{filepath.Join(root, kind), maxAge}
}

// Open returns the file for key, at its start. It calls fill to make one if
// there is none that is young enough, or if fresh is set. The open file stays
// whole when it is replaced or pruned.
func (c Cache) Open(ctx context.Context, key []string, fresh bool, fill func(io.Writer) error) (*os.File, error) {
	if c.dir == "" {
		return Temp(fill)
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the cache directory: %w", err)
	}
	c.prune()
	name := filepath.Join(c.dir, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", key))))
	held, err := lock(ctx, name+".lock")
	if err != nil {
		return nil, err
	}
	defer func() { _ = held.Close() }()
	if info, err := os.Stat(name); err == nil && !fresh && !c.expired(info) {
		return os.Open(name)
	}

	pending, err := renameio.NewPendingFile(name, renameio.WithTempDir(c.dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := fill(pending); err != nil {
		return nil, err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return nil, err
	}
	return os.Open(name)
}

func (c Cache) expired(info os.FileInfo) bool {
	return time.Since(info.ModTime()).Abs() > c.maxAge
}

// prune removes old files, those of killed builds included. What it misses waits for next time.
func (c Cache) prune() {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && c.expired(info) {
			_ = os.Remove(filepath.Join(c.dir, entry.Name()))
		}
	}
}

// lock makes a second builder wait for the first one's file. It only saves work:
// the rename keeps files whole, so a file system without locks is no error.
func lock(ctx context.Context, name string) (*os.File, error) {
	f, err := os.Create(name) // which also keeps it too young to prune
	if err != nil {
		return nil, err
	}
	for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), f.Close())
		case <-time.After(lockPoll):
		}
	}
	return f, nil
}

// Temp returns what fill wrote, in a file with no name, which no crash can leave behind.
func Temp(fill func(io.Writer) error) (*os.File, error) {
	f, err := os.CreateTemp("", "deployer-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a writable directory", err)
	}
	if err = os.Remove(f.Name()); err == nil {
		err = fill(f)
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
