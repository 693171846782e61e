package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/testenv/sim/simtest"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %.300v, want %q", err, text)
	}
}

func TestAFullDiskAndABrokenUploadLoseNothing(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mount("", dir, "tmpfs", 0, "size=560m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	t.Chdir(dir)
	t.Setenv("TMPDIR", dir)
	s, tar := simtest.Start(t, 1, ""), imagetest.System(t, imagetest.Regular("more", imagetest.Noise(2, 4<<20)))
	if ok(s.Client.Upload(t.Context(), "", io.MultiReader(bytes.NewReader(tar[:3<<20]), iotest.ErrReader(io.ErrClosedPipe)))) == nil {
		t.Error("half an upload was taken")
	}
	s.Eventually("the upload is removed", func() bool {
		left, _ := filepath.Glob("*/state/store/incoming/*")
		return len(left) == 0
	})

	filler, err := os.Create("filler")
	s.Check(err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	// The server may answer before the client has sent it all.
	if ok(s.Client.Upload(t.Context(), "", bytes.NewReader(tar))) == nil {
		t.Error("an upload was taken")
	}
	wantError(t, ok(s.Client.Deploy(t.Context(), api.DeployRequest{Environment: simtest.Environment, Nodes: "node-1"})), "full")
	s.Check(errors.Join(filler.Truncate(0), filler.Close()))

	check, err := s.Client.CheckStore(t.Context())
	if s.Check(err); check.Images != 1 || len(check.Damaged) > 0 {
		t.Errorf("got %+v", check)
	}
	s.Deploy(s.Client, "node-1")
}

func TestOneUserCannotStarveTheRest(t *testing.T) {
	s := simtest.Start(t, 1, "")
	greedy, other := s.As("greedy"), s.As("other")
	wantError(t, ok(greedy.Nodes(t.Context(), "n[1-1000][1-1000][1-1000]", "")), "1000000")
	if ok(greedy.Register(t.Context(), api.Definition{Name: "big", Source: strings.Repeat("x", 9<<20)})) == nil {
		t.Error("a body over the limit was taken")
	}

	// Waiting takes none of a user's few working places, and the costliest requests take only those.
	later, err := greedy.Reserve(t.Context(), api.ReserveRequest{Count: 1, Start: time.Now().Add(time.Hour), Length: api.LengthOf(time.Hour)})
	s.Check(err)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for range 20 {
		wg.Go(func() { _, _ = greedy.AwaitStart(ctx, later, func() {}) })
	}
	time.Sleep(time.Second)
	patient, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	s.Check(ok(greedy.Info(patient)))
	for range 200 { // each of which would take 100 MB
		wg.Go(func() { _, _ = greedy.Nodes(ctx, "n[1-1000]-[1-1000]", "") })
	}
	for range 20 {
		s.Check(ok(other.Nodes(t.Context(), "", "")))
		time.Sleep(100 * time.Millisecond)
		var memory runtime.MemStats
		if runtime.ReadMemStats(&memory); memory.HeapAlloc > 1536<<20 {
			t.Fatalf("the heap has grown to %d MiB", memory.HeapAlloc>>20)
		}
	}
}

func TestTheAgentSetsTheClock(t *testing.T) {
	if set := simtest.Start(t, 1, "").Nodes[0].Clock(); time.Since(set).Abs() > time.Minute {
		t.Errorf("it says %s", set)
	}
}

func TestIdleConnectionsAreLimited(t *testing.T) {
	s := simtest.Start(t, 1, "")
	other := s.As("other")
	var last net.Conn
	for range 1030 {
		conn, err := net.Dial("unix", s.Socket)
		s.Check(err)
		defer conn.Close()
		last = conn
	}
	s.Check(last.SetDeadline(time.Now().Add(20 * time.Second)))
	if _, err := last.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	s.Check(ok(other.Info(t.Context())))
}
