package state

import (
	"bytes"
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pressly/goose/v3"
)

func TestTheFirstFormatOpensWhole(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "db")
	old, err := sql.Open("sqlite", path)
	check(err)
	dir, _ := fs.Sub(migrations, "migrations")
	p, err := goose.NewProvider(goose.DialectSQLite3, old, dir)
	check(err)
	_, err = p.UpTo(t.Context(), 1)
	check(err)
	_, err = old.Exec(`
		INSERT INTO nodes VALUES ('n1', '{"cores":8}', '["d"]', '["d"]', '', '', 1, 'key', 'null', '', '', 7, 0, 0, 'sha256:i');
		INSERT INTO versions VALUES (1, 'me', 'env', 3, 'sha256:v', 'sha256:i', '', 'source', 'null', '{"mtu":9000}', 0, 'me', 1);
		INSERT INTO deployments VALUES (1, 'me', 7, 1, 'null', '{"mpi":"mpich"}', '["k"]', 'c', 0, 1, 0, 1, 2)`)
	check(err)
	check(old.Close())

	db, err := Open(path)
	check(err)
	defer db.Close()
	n := db.Node("n1")
	v, err := db.Version(1)
	check(err)
	d, err := db.Deployment(1)
	check(err)
	if n.Hardware.Cores != 8 || n.Holder != 7 || n.Secrets || v.Number != 3 || v.Settings.MTU != 9000 || d.Settings.MPI != "mpich" || !d.Cold || d.Account != nil || v.Removed || n.Snapshot != nil {
		t.Errorf("got %+v\n%+v\n%+v", n, v, d)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db, err := Open(path)
	if err != nil || errors.Join(db.write("INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)"), db.Close()) != nil {
		t.Fatal("cannot make one", err)
	}
	before, _ := os.ReadFile(path)
	_, err = Open(path)
	if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "format 999") || !bytes.Equal(before, after) {
		t.Errorf("got %v, and a file that is the same: %t", err, bytes.Equal(before, after))
	}
}

func TestAChangeThatFailsTakesNoOtherWithIt(t *testing.T) {
	db, err := Open(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			want := []error{nil, os.ErrInvalid}[i%2]
			if err := db.transaction(func(tx *writer) error {
				return cmp.Or(tx.exec("INSERT INTO tokens VALUES (NULL, ?, ?, 0, 0)", fmt.Sprint("user", i%2), i), want)
			}); !errors.Is(err, want) {
				t.Errorf("change %d: %v", i, err)
			}
		})
	}
	wg.Wait()
	kept, _ := db.Tokens("user0")
	if all, err := db.Tokens(""); err != nil || len(all) != 500 || len(kept) != 500 {
		t.Errorf("%d and %d: %v", len(all), len(kept), err)
	}
}
