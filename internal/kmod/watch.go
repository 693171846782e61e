package kmod

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Watcher loads drivers for devices as they appear.
type Watcher struct {
	loader *Loader
	log    *slog.Logger
	seen   map[string]bool
	// idleSince is when the last event was dealt with, or nil while one is.
	idleSince atomic.Pointer[time.Time]
}

// Watch takes l over, and loads drivers for every present and future device.
func Watch(l *Loader, log *slog.Logger) (*Watcher, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_KOBJECT_UEVENT)
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1})
	}
	if err != nil {
		return nil, fmt.Errorf("listen for devices: %w", err)
	}
	w := &Watcher{loader: l, log: log, seen: map[string]bool{}}
	go w.run(fd)
	return w, nil
}

func (w *Watcher) run(fd int) {
	w.scan()
	for buf := make([]byte, 8192); ; {
		w.idleSince.Store(new(time.Now()))
		n, err := unix.Read(fd, buf)
		w.idleSince.Store(nil)
		if errors.Is(err, unix.ENOBUFS) { // events were dropped
			w.scan()
		}
		for field := range strings.SplitSeq(string(buf[:max(n, 0)]), "\x00") {
			if modalias, ok := strings.CutPrefix(field, "MODALIAS="); ok {
				w.load(modalias)
			}
		}
	}
}

func (w *Watcher) scan() {
	files, _ := filepath.Glob("/sys/bus/*/devices/*/modalias")
	for _, file := range files {
		modalias, _ := os.ReadFile(file)
		w.load(strings.TrimSpace(string(modalias)))
	}
}

func (w *Watcher) load(modalias string) {
	if w.seen[modalias] {
		return
	}
	w.seen[modalias] = true
	if err := w.loader.Load(modalias); err != nil {
		w.log.Warn("driver not loaded", "device", modalias, "error", err)
	}
}

// Settle waits until no device has appeared for a while. A machine that never goes quiet is given a minute.
func (w *Watcher) Settle(ctx context.Context) error {
	const quiet = 750 * time.Millisecond
	for start := time.Now(); time.Since(start) < time.Minute && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if since := w.idleSince.Load(); since != nil && time.Since(*since) > quiet {
			break
		}
	}
	return ctx.Err()
}
