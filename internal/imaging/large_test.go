package imaging_test

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/images/tree"
)

// peakHeap returns the most that was in use at any collection during work.
func peakHeap(work func()) (peak uint64) {
	done := make(chan struct{})
	runtime.GC()
	go func() {
		defer close(done)
		work()
	}()
	for live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ; {
		metrics.Read(live)
		peak = max(peak, live[0].Value.Uint64())
		select {
		case <-done:
			return peak
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestAnImageOver4GiBStreams(t *testing.T) {
	const hole, data = 4 << 30, 600 * mib
	system := imagetest.System(t)
	a, err := tree.Scan(bytes.NewReader(system), int64(len(system)))
	check(t, err)
	noise, zeros := imagetest.Noise(1, mib), make([]byte, mib)
	check(t, a.PutFrom(tree.Entry{Path: "large", Type: tree.File, Size: hole + data}, func() (io.Reader, error) {
		var parts []io.Reader
		for at := 0; at < hole+data; at += mib {
			parts = append(parts, bytes.NewReader(map[bool][]byte{true: zeros, false: noise}[at < hole]))
		}
		return io.MultiReader(parts...), nil
	}))
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		_, err := a.WriteTo(w)
		w.CloseWithError(err)
	}()
	d := newDisk(t, 2<<30, 512)
	defer d.close()
	s, err := images.OpenStore(t.TempDir())
	check(t, err)
	peak := peakHeap(func() {
		var m *images.Manifest
		if m, err = s.Import(t.Context(), r); err == nil {
			_, err = d.write(t, stored{store: s, manifest: m, fetched: new(atomic.Int64)}, 0)
		}
	})
	if check(t, err); peak > data/3 {
		t.Errorf("it took %d MiB", peak/mib)
	}
	check(t, d.Mounted(func(dir string) error {
		f, err := os.Open(dir + "/large")
		if err != nil {
			return err
		}
		defer f.Close()
		last := make([]byte, mib+1)
		if n, _ := f.ReadAt(last, hole+data-mib); !bytes.Equal(last[:n], noise) {
			t.Error("the file has another end")
		}
		return nil
	}))
}
