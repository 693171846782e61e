package state

import (
	"time"
)

// Token lets a user call the server from another machine. Only the hash of its secret is kept.
type Token struct {
	ID      int64
	User    string
	Hash    string
	Created time.Time
	Expires time.Time // zero for never
}

func (db *DB) tokens(where string, args ...any) ([]Token, error) {
	return query(db.sql, func(t *Token) []any {
		return []any{&t.ID, &t.User, &t.Hash, timeColumn{&t.Created}, timeColumn{&t.Expires}}
	},
		"SELECT id, owner, hash, created, expires FROM tokens WHERE (expires = 0 OR expires > ?) AND "+where, append([]any{time.Now().UnixNano()}, args...)...)
}

// Tokens returns the tokens that are valid, of one user or (if that is empty) of all.
func (db *DB) Tokens(user string) ([]Token, error) {
	return db.tokens("? IN ('', owner) ORDER BY id", user)
}

// TokenUser returns whose valid token has this hash, or nothing.
func (db *DB) TokenUser(hash string) (string, error) {
	found, err := db.tokens("hash = ?", hash)
	if len(found) == 0 {
		return "", err
	}
	return found[0].User, nil
}

// AddToken stores t and gives it an ID.
func (db *DB) AddToken(t *Token) error {
	return db.transaction(func(tx *writer) error {
		return tx.insert(&t.ID, "tokens", "owner, hash, created, expires", t.User, t.Hash, timeColumn{&t.Created}, timeColumn{&t.Expires})
	})
}

// DeleteToken revokes a token.
func (db *DB) DeleteToken(id int64) error {
	return db.write("DELETE FROM tokens WHERE id = ?", id)
}
