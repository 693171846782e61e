package fair_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deployer-hpc/deployer/internal/fair"
)

func TestALongQueueHoldsUpOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fair.NewPacer[string](10)
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		var passed atomic.Int64
		for range 10_000 {
			wg.Go(func() {
				if p.Wait(ctx, "large") == nil {
					passed.Add(1)
				}
			})
		}
		time.Sleep(10 * time.Second)
		start := time.Now()
		if err := p.Wait(t.Context(), "small"); err != nil || time.Since(start) > 200*time.Millisecond {
			t.Errorf("%v after %s", err, time.Since(start))
		}
		if n := passed.Load(); n < 100 || n > 112 {
			t.Errorf("%d passed", n)
		}
		cancel()
		wg.Wait()
		if _ = p.Wait(t.Context(), "large"); time.Since(start) > time.Second {
			t.Error("those who gave up are still waited for")
		}
	})
}
