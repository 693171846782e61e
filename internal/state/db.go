// Package state keeps what the server must remember, in SQLite. All SQL is here.
//
// Its methods take no context: each but CopyTo is short, and a record of what happened
// must be written even when the work that it records was cancelled.
package state

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// DB is the server's database. What is read all the time is also kept in memory, so only one process may have it open.
type DB struct {
	*writer
	sql *sql.DB // for reading

	nodeTurns [1024]sync.Mutex // one change to a node at a time

	mu       sync.RWMutex
	nodes    map[string]Node
	running  map[int64][]Target // of unfinished deployments, in the order of their names
	versions func() ([]Version, error)
}

// Open opens the database at path, making or upgrading it as needed.
func Open(path string) (*DB, error) {
	// It holds private keys, and SQLite would make it readable by all.
	f, err := os.OpenFile(path, os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = f.Close()
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(10000)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"}
	pool, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	const connections = 8
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	db := &DB{writer: &writer{statements: map[string]*sql.Stmt{}}, sql: pool, running: map[int64][]Target{}}
	db.forgetVersions()
	if err = migrate(pool); err == nil {
		err = db.loadNodes()
	}
	if err == nil {
		db.conn, err = pool.Conn(context.Background())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), pool.Close())
	}
	return db, nil
}

func migrate(db *sql.DB) error {
	dir, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	p, err := goose.NewProvider(goose.DialectSQLite3, db, dir)
	if err != nil {
		return err
	}
	have, known, err := p.GetVersions(context.Background())
	if err != nil {
		return err
	}
	if have > known {
		return fmt.Errorf("the database has format %d, but this deployer reads up to format %d; use a newer deployer", have, known)
	}
	if _, err = db.Exec("PRAGMA journal_mode = WAL"); err == nil {
		_, err = p.Up(context.Background())
	}
	return err
}

// Close closes the database.
func (db *DB) Close() error { return errors.Join(db.close(), db.sql.Close()) }

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

// query scans each row into a new T, through the destinations that columns gives for it.
func query[T any](q querier, columns func(*T) []any, text string, args ...any) ([]T, error) {
	rows, err := q.Query(text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// asJSON stores a value as JSON text.
type asJSON[T any] struct{ v *T }

func jsonColumn[T any](v *T) asJSON[T] { return asJSON[T]{v} }

func (c asJSON[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(c.v)
	return string(data), err
}

func (c asJSON[T]) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), c.v)
}

// timeColumn stores a time as Unix nanoseconds, and the zero time as 0.
type timeColumn struct{ t *time.Time }

func (c timeColumn) Value() (driver.Value, error) {
	if c.t.IsZero() {
		return int64(0), nil
	}
	return c.t.UnixNano(), nil
}

func (c timeColumn) Scan(src any) error {
	if n, _ := src.(int64); n != 0 {
		*c.t = time.Unix(0, n)
	}
	return nil
}

func placeholders(values []any) string { return "(?" + strings.Repeat(", ?", len(values)-1) + ")" }
