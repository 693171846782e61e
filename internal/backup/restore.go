package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/state"
)

func open(r io.Reader, dir string) (*state.DB, *images.Store, error) {
	if err := unpack(r, dir); err != nil {
		return nil, nil, err
	}
	store, err := images.OpenStore(filepath.Join(dir, Store))
	if err != nil {
		return nil, nil, fault.Invalid.Wrap(err)
	}
	db, err := state.Open(filepath.Join(dir, Database))
	return db, store, fault.Invalid.Wrap(err)
}

// Versions gives a running server those of a backup that it has lost, or whose images are damaged. It takes nothing away.
func Versions(ctx context.Context, r io.Reader, live *catalog.Catalog) (results []api.Restored, _ error) {
	dir, err := live.Store.Scratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	db, store, err := open(r, dir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	versions, err := db.Versions()
	if err != nil {
		return nil, err
	}
	mended := map[string]bool{}
	err = live.Store.Hold(func() error {
		for _, v := range versions {
			var err error
			if _, checked := mended[v.Image]; !checked {
				damaged := live.Store.Check(ctx, v.Image) != nil
				if damaged {
					err = copyImage(ctx, store, live.Store, v.Image)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", catalog.Ref(v), err)
				}
				mended[v.Image] = damaged
			}
			result := api.Restored{Version: catalog.Ref(v), Outcome: "sound"}
			if missing, err := live.DB.RestoreVersion(v); err != nil {
				result.Outcome, result.Error = "", err.Error()
			} else if missing {
				result.Outcome = "restored"
			} else if mended[v.Image] {
				result.Outcome = "mended"
			}
			results = append(results, result)
		}
		return nil
	})
	return results, err
}

func copyImage(ctx context.Context, from, to *images.Store, digest string) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { _ = w.CloseWithError(from.WriteTar(w, digest)) }()
	m, err := to.Import(ctx, r)
	if err == nil && m.Digest != digest {
		err = errors.New("its image is damaged in the backup too")
	}
	return err
}

// Whole makes a state directory from a backup. The directory may have a boot kit, but no database or store.
func Whole(r io.Reader, dir string) error {
	for _, name := range []string{Database, Database + "-wal", Store} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fault.Conflict.Errorf("%s has a %s; stop the server, and move that away first", dir, name)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(dir, "restore")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	db, _, err := open(r, scratch)
	if err == nil {
		err = errors.Join(db.Distrust(), db.Close())
	}
	if err != nil {
		return err
	}
	unix.Sync()
	defer unix.Sync()
	// Recordings go by reservations' IDs, which will be given out again.
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, "consoles")), os.MkdirAll(filepath.Join(dir, pins), 0o700)); err != nil {
		return err
	}
	for _, name := range append(keyFiles(scratch), Store, Database) {
		if err := os.Rename(filepath.Join(scratch, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
