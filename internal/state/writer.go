package state

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// writer makes all changes, one at a time. Those that wait together share a commit, and so one wait for the disk.
type writer struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt

	mu      sync.Mutex
	queue   []*change
	working bool
}

type change struct {
	do   func(*writer) error
	done chan error
}

// maxBatch bounds how many goroutines one commit sets running.
const maxBatch = 256

// transaction returns once all of do is on the disk, or none of it.
func (w *writer) transaction(do func(tx *writer) error) error {
	c := &change{do, make(chan error, 1)}
	w.mu.Lock()
	if w.queue = append(w.queue, c); !w.working {
		w.working = true
		go w.work()
	}
	w.mu.Unlock()
	return <-c.done
}

func (w *writer) work() {
	for {
		w.mu.Lock()
		batch := w.queue[:min(len(w.queue), maxBatch)]
		if w.queue = w.queue[len(batch):]; len(batch) == 0 {
			w.queue, w.working = nil, false
			w.mu.Unlock()
			return
		}
		w.mu.Unlock()

		failures := make([]error, len(batch))
		err := w.exec("BEGIN IMMEDIATE")
		for i := 0; i < len(batch) && err == nil; i++ {
			failures[i], err = w.try(batch[i])
		}
		if err == nil {
			err = w.exec("COMMIT")
		}
		if err != nil {
			_ = w.exec("ROLLBACK") // SQLite may have done that itself
		}
		for i, c := range batch {
			if failures[i] == nil {
				failures[i] = err
			}
			c.done <- failures[i]
		}
	}
}

// try undoes a change that fails. fatal says that the whole batch is lost.
func (w *writer) try(c *change) (failure, fatal error) {
	if err := w.exec("SAVEPOINT change"); err != nil {
		return nil, err
	}
	if failure = c.do(w); failure != nil && w.exec("ROLLBACK TO change") != nil {
		return failure, failure
	}
	return failure, w.exec("RELEASE change")
}

func (w *writer) prepare(text string) (s *sql.Stmt, err error) {
	if s = w.statements[text]; s == nil {
		if s, err = w.conn.PrepareContext(context.Background(), text); err == nil {
			w.statements[text] = s
		}
	}
	return s, err
}

func (w *writer) exec(text string, args ...any) error {
	s, err := w.prepare(text)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

// Query is for querier.
func (w *writer) Query(text string, args ...any) (*sql.Rows, error) {
	s, err := w.prepare(text)
	if err != nil {
		return nil, err
	}
	return s.Query(args...)
}

// insert adds a row, and stores its ID.
func (w *writer) insert(id *int64, table, columns string, values ...any) error {
	s, err := w.prepare("INSERT INTO " + table + " (" + columns + ") VALUES " + placeholders(values) + " RETURNING id")
	if err != nil {
		return err
	}
	return s.QueryRow(values...).Scan(id)
}

// write is a transaction of one statement.
func (w *writer) write(text string, args ...any) error {
	return w.transaction(func(tx *writer) error { return tx.exec(text, args...) })
}

func (w *writer) close() (err error) {
	_ = w.transaction(func(*writer) error {
		for _, s := range w.statements {
			err = errors.Join(err, s.Close())
		}
		clear(w.statements)
		return nil
	})
	return errors.Join(err, w.conn.Close())
}
