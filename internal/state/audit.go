package state

import (
	"time"
)

// Action is a line of the audit log: who did what to which nodes.
type Action struct {
	ID     int64
	Time   time.Time
	User   string // empty for what the server does by itself
	What   string
	Nodes  string // a node set
	Detail string
}

// Audit appends to the audit log.
func (db *DB) Audit(a Action) error {
	return db.write("INSERT INTO audit (at, actor, what, nodes, detail) VALUES (?, ?, ?, ?, ?)", time.Now().UnixNano(), a.User, a.What, a.Nodes, a.Detail)
}

// Actions returns, newest first, up to limit lines from before the one with ID before, of one user or (if that is empty) of all.
func (db *DB) Actions(user string, since time.Time, before int64, limit int) ([]Action, error) {
	return query(db.sql, func(a *Action) []any { return []any{&a.ID, timeColumn{&a.Time}, &a.User, &a.What, &a.Nodes, &a.Detail} },
		"SELECT id, at, actor, what, nodes, detail FROM audit WHERE id < ? AND at >= ? AND ? IN ('', actor) ORDER BY id DESC LIMIT ?",
		before, timeColumn{&since}, user, limit)
}
