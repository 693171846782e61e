package images_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
)

// Each image is given up before the next, which shares most of its chunks, is stored.
func TestCollectingBesideImports(t *testing.T) {
	store, err := images.OpenStore(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	needed := map[string]bool{}
	locked := func(do func()) {
		mu.Lock()
		defer mu.Unlock()
		do()
	}
	collect := func() (int64, error) {
		return store.Collect(func() (all []string, _ error) {
			locked(func() { all = slices.Collect(maps.Keys(needed)) })
			return all, nil
		})
	}
	g, ctx := errgroup.WithContext(t.Context())
	done := make(chan struct{})
	g.Go(func() error {
		defer close(done)
		for i := range 25 {
			tar := imagetest.System(t, imagetest.Regular("a", imagetest.Noise(1, 2<<20)), imagetest.Regular("b", fmt.Append(nil, i)))
			m, err := store.ImportIf(ctx, bytes.NewReader(tar), math.MaxInt64, func(m *images.Manifest, commit func() error) error {
				err := commit()
				locked(func() { needed[m.Digest] = true })
				return err
			})
			if err == nil {
				err = store.Check(ctx, m.Digest)
			}
			if locked(func() { clear(needed) }); err != nil {
				return err
			}
		}
		return nil
	})
	g.Go(func() (err error) {
		for err == nil {
			select {
			case <-done:
				return nil
			default:
				_, err = collect()
			}
		}
		return err
	})
	err = g.Wait()
	_, last := collect()
	if left, failure := store.Digests(); errors.Join(err, last, failure) != nil || len(left) > 0 {
		t.Fatal(err, last, failure, left)
	}
}
