// Package fault sorts errors by what the caller can do about them. The kinds
// travel through the API as HTTP statuses, and end as exit statuses.
package fault

import (
	"errors"
	"fmt"
	"net/http"
)

// Kind is a class of error.
type Kind int

// The kinds, as their HTTP statuses.
const (
	Invalid   Kind = http.StatusBadRequest
	Forbidden Kind = http.StatusForbidden
	NotFound  Kind = http.StatusNotFound
	Conflict  Kind = http.StatusConflict
	Internal  Kind = http.StatusInternalServerError
)

type classified struct {
	error
	kind Kind
}

func (c classified) Unwrap() error { return c.error }

// Errorf is fmt.Errorf for an error of kind k.
func (k Kind) Errorf(format string, args ...any) error { return k.Wrap(fmt.Errorf(format, args...)) }

// Wrap gives err, if there is one, the kind k.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return classified{err, k}
}

// KindOf returns the kind of err, which is Internal unless it was given another.
func KindOf(err error) Kind {
	if c, ok := errors.AsType[classified](err); ok {
		return c.kind
	}
	return Internal
}
