package scheduler

import (
	"context"
	"errors"
	"testing"
)

func TestRefusedChangeIsJudgedByItsResult(t *testing.T) {
	now, after := hostOpen, hostOpen
	g := gate{
		list:  func(context.Context) ([]host, error) { return []host{{"n1", now}}, nil },
		close: func(context.Context, []string) error { now = after; return errors.New("refused") },
	}
	wantError(t, g.Close(t.Context(), []string{"n1"}), "refused")
	after = hostClosed
	must(t, g.Close(t.Context(), []string{"n1"}))
}
