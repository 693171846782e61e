package deploy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// permanent marks an error that another attempt would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func permanentf(format string, args ...any) error { return permanent{fmt.Errorf(format, args...)} }

// retry calls attempt until it works, fails for good, or has had the site's number of tries.
// again hears of each failure that could be retried, and may decline.
func (m *Manager) retry(ctx context.Context, attempt func(number int) error, again func(error) bool) error {
	for number := 1; ; number++ {
		err := attempt(number)
		if _, final := errors.AsType[permanent](err); err == nil || final || ctx.Err() != nil || number >= m.Site().Attempts || !again(err) {
			return err
		}
		// Nodes that failed together should not come back together.
		if err := sleep(ctx, rand.N(time.Duration(number)*time.Second)); err != nil {
			return err
		}
	}
}

// persist stores an outcome, which a full disk may put off. The node stays taken meanwhile, or the next server would do the work again on another's node.
func (m *Manager) persist(what string, store func() error) {
	for err := store(); err != nil && sleep(m.ctx, 5*time.Second) == nil; err = store() {
		m.Log.Error("cannot record the end of "+what+"; trying again", "error", err)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// within gives wait a deadline. Missing it is reported by late, a format with one %s for the limit.
func within(ctx context.Context, limit time.Duration, late string, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf(late, limit))
	defer cancel()
	return wait(ctx)
}
