package cache

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestCache(t *testing.T) {
	root := t.TempDir()
	var fills atomic.Int32
	fill := func(w io.Writer) error {
		time.Sleep(10 * time.Millisecond)
		_, err := fmt.Fprint(w, fills.Add(1))
		return err
	}
	expect := func(root, key string, fresh bool, want string) {
		t.Helper()
		f, err := New(root, "kind", time.Hour).Open(t.Context(), []string{key}, fresh, fill)
		if err != nil {
			t.Error(err)
			return
		}
		got, err := io.ReadAll(f)
		if err := errors.Join(err, f.Close()); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	stored := func() []string {
		names, _ := filepath.Glob(filepath.Join(root, "kind", "*"))
		return names
	}

	var builders sync.WaitGroup
	for range 4 {
		builders.Go(func() { expect(root, "a", false, "1") })
	}
	builders.Wait()
	expect(root, "b", false, "2")
	expect(root, "a", true, "3")

	before, broken := len(stored()), errors.New("broken")
	_, err := New(root, "kind", time.Hour).Open(t.Context(), []string{"a"}, true, func(io.Writer) error { return broken })
	if !errors.Is(err, broken) || len(stored()) != before {
		t.Errorf("a failure gave %v and left %v", err, stored())
	}
	expect(root, "a", false, "3")

	for _, name := range stored() {
		if err := os.Chtimes(name, time.Time{}, time.Now().Add(-2*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	expect(root, "a", false, "4")
	if len(stored()) != 2 {
		t.Errorf("want one file and its lock after pruning, got %v", stored())
	}
	expect("", "a", false, "5")
	expect("", "a", false, "6")
}
