package ipmi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

// A panic is some thousand bytes at once, which is many packets.
func TestConsole(t *testing.T) {
	s := startSim(t)
	var want strings.Builder
	for i := range 100 {
		fmt.Fprintf(&want, "[ %4d.000000] a line of the kernel's, as long as they are\r\n", i)
	}
	go func() {
		if line, err := s.serial.Accept(); err == nil {
			defer line.Close()
			if typed, _ := bufio.NewReader(line).ReadString('\r'); typed != "dmesg\r" {
				t.Errorf("the machine got %q", typed)
			}
			time.Sleep(solKeepAlive + time.Second) // as while a kernel starts
			_, _ = io.WriteString(line, want.String())
			<-t.Context().Done()
		}
	}()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	b := New(config(s.addr))
	keys := make(chan []byte, 1)
	keys <- []byte("dmesg\r")
	screen, out := io.Pipe()
	go func() { _ = out.CloseWithError(b.Console(ctx, keys, out)) }()
	got := make([]byte, want.Len())
	if n, err := io.ReadFull(screen, got); err != nil || string(got) != want.String() {
		t.Fatalf("%v after %q", err, got[:n])
	}
	_, err := b.Power(ctx)
	must(t, err)
	stop()
	_, _ = io.Copy(io.Discard, screen)
	s.wantNoSessions()
}
