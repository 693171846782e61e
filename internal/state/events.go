package state

import (
	"time"
)

// Event is a line of a deployment's log. Node and Step are empty where they do not apply.
type Event struct {
	ID, Deployment int64
	Node           string
	Time           time.Time
	Step           Step
	Message        string
}

// Log adds a line to a deployment's log.
func (db *DB) Log(deployment int64, node, message string) error {
	return db.transaction(func(tx *writer) error {
		return addEvent(tx, deployment, Event{Node: node, Time: time.Now(), Message: message})
	})
}

// Events returns up to limit lines of a deployment's log that follow the one with ID after.
func (db *DB) Events(deployment, after int64, limit int) ([]Event, error) {
	return db.events("deployment = ? AND id > ? ORDER BY id LIMIT ?", deployment, after, limit)
}

// AllEvents is Events for every deployment.
func (db *DB) AllEvents(after int64, limit int) ([]Event, error) {
	return db.events("id > ? ORDER BY id LIMIT ?", after, limit)
}

// LastEvent returns the ID of the newest line of any log, or 0.
func (db *DB) LastEvent() (id int64, err error) {
	err = db.sql.QueryRow("SELECT coalesce(max(id), 0) FROM events").Scan(&id)
	return id, err
}

func (db *DB) events(where string, args ...any) ([]Event, error) {
	return query(db.sql, func(e *Event) []any {
		return []any{&e.ID, &e.Deployment, &e.Node, timeColumn{&e.Time}, &e.Step, &e.Message}
	},
		"SELECT id, deployment, node, at, step, message FROM events WHERE "+where, args...)
}

func addEvent(tx *writer, deployment int64, e Event) error {
	return tx.exec("INSERT INTO events (deployment, node, at, step, message) VALUES (?, ?, ?, ?, ?)",
		deployment, e.Node, timeColumn{&e.Time}, e.Step, e.Message)
}
