package state

import (
	"database/sql"
	"io/fs"
	"path/filepath"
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
