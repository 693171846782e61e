package api

import "time"

// TokenRequest asks for a token.
type TokenRequest struct {
	User   string  `json:"user,omitempty" doc:"By default, the caller."`
	Length *Length `json:"length,omitempty" doc:"By default, until it is revoked."`
}

// Token lets a user call the server from another machine.
type Token struct {
	ID      int64     `json:"id"`
	User    string    `json:"user"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero" required:"false"`
	// Login is all that a client needs, as SECRET.PIN@HOST:PORT. It is shown only once.
	Login string `json:"login,omitempty"`
}

// Action is a line of the audit log.
type Action struct {
	Time   time.Time `json:"time"`
	User   string    `json:"user,omitempty"`
	What   string    `json:"what"`
	Nodes  string    `json:"nodes,omitempty"`
	Detail string    `json:"detail,omitempty"`
}

// Usage is what one user held.
type Usage struct {
	User      string  `json:"user"`
	NodeHours float64 `json:"node_hours"`
}
