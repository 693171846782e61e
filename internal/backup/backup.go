// Package backup writes a server's state as a tar, and brings it back.
package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/deployer-hpc/deployer/internal/site"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/state"
)

// The names in a state directory, and in a backup.
const (
	Database = "state.db"
	Store    = "store"
	pins     = site.PinsDir
	seal     = "sha256" // comes last, and covers the names and contents of the others
)

// Write backs up a state directory that is in use, as it is at one moment.
func Write(w io.Writer, dir string, db *state.DB, store *images.Store) error {
	scratch, err := store.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	archive, sum := tar.NewWriter(w), sha256.New()
	addFrom := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size}); err != nil {
			return err
		}
		fmt.Fprintln(sum, name, size)
		_, err := io.Copy(io.MultiWriter(archive, sum), content)
		return err
	}
	add := func(name string, content []byte) error {
		return addFrom(name, int64(len(content)), bytes.NewReader(content))
	}
	addFile := func(dir, name string) error {
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		return addFrom(name, info.Size(), f)
	}
	if err := store.Hold(func() error {
		digests, err := copyDatabase(db, filepath.Join(scratch, Database))
		if err == nil {
			err = addFile(scratch, Database)
		}
		if err != nil {
			return err
		}
		return store.Export(digests, func(name string, content []byte) error { return add(Store+"/"+name, content) })
	}); err != nil {
		return err
	}
	for _, name := range keyFiles(dir) {
		if err := addFile(dir, name); err != nil {
			return err
		}
	}
	return cmp.Or(add(seal, fmt.Appendf(nil, "%x\n", sum.Sum(nil))), archive.Close())
}

func keyFiles(dir string) []string {
	own, _ := fs.Glob(os.DirFS(dir), "*_key")
	pinned, _ := fs.Glob(os.DirFS(dir), pins+"/*")
	return append(own, pinned...)
}

// copyDatabase returns the images that the copy needs.
func copyDatabase(db *state.DB, path string) ([]string, error) {
	if err := db.CopyTo(path); err != nil {
		return nil, err
	}
	copied, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	digests, err := copied.NeededImages()
	return digests, errors.Join(err, copied.Close())
}

// unpack fills an empty directory, and fails unless the backup is whole.
func unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for archive, sum, first := tar.NewReader(r), sha256.New(), true; ; first = false {
		h, err := archive.Next()
		if err != nil {
			return fault.Invalid.Errorf("this is not a whole backup: %w", err)
		} else if first && h.Name != Database {
			return fault.Invalid.Errorf("this is not a backup of deployer's")
		} else if h.Name == seal {
			if want, _ := io.ReadAll(io.LimitReader(archive, 100)); string(want) != fmt.Sprintf("%x\n", sum.Sum(nil)) {
				return fault.Invalid.Errorf("the backup is damaged: its checksum differs")
			}
			return nil
		}
		fmt.Fprintln(sum, h.Name, h.Size)
		if err := root.MkdirAll(filepath.Dir(h.Name), 0o700); err != nil {
			return err
		}
		f, err := root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.MultiWriter(f, sum), archive)
		if err = errors.Join(err, f.Close()); errors.Is(err, io.ErrUnexpectedEOF) {
			return fault.Invalid.Errorf("this is not a whole backup: %w", err)
		} else if err != nil {
			return err
		}
	}
}
