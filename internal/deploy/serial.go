package deploy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// serialLine shares a node's console, of which a BMC has one, among all who watch it.
type serialLine struct {
	turn     sync.Mutex // held by the goroutine that talks to the BMC
	mu       sync.Mutex
	watchers map[*watcher]bool
	keys     chan []byte
	hangUp   context.CancelFunc
	path     func(state.Holder) string
}

// watcher's functions must not block.
type watcher struct {
	holder state.Holder // in whose recording the output goes
	out    func([]byte)
	broken func(error) // optional
}

// maxRecording is the size at which a recording makes way for a new one. One older is kept.
const maxRecording = 512 << 10

func (m *Manager) recordingPath(n *site.Node, holder state.Holder) string {
	return filepath.Join(m.Site().StateDir, "consoles", n.Name, fmt.Sprint(holder))
}

// watch gives w the console until detach is called.
func (m *Manager) watch(n *site.Node, w *watcher) (l *serialLine, detach func()) {
	l = m.lineOf(n)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers[w] = true; len(l.watchers) == 1 {
		var ctx context.Context
		ctx, l.hangUp = context.WithCancel(m.ctx)
		l.keys = make(chan []byte, 64)
		go l.connect(ctx, m.bmcOf(n), l.keys)
	}
	return l, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.watchers, w); len(l.watchers) == 0 {
			l.hangUp()
		}
	}
}

func (l *serialLine) connect(ctx context.Context, bmc BMC, keys <-chan []byte) {
	l.turn.Lock()
	defer l.turn.Unlock()
	for pause := time.Second; ctx.Err() == nil; pause = min(2*pause, 30*time.Second) {
		start := time.Now()
		err := bmc.Console(ctx, keys, output{ctx, l})
		l.each(ctx, func(w *watcher) {
			if w.broken != nil {
				w.broken(err)
			}
		})
		if errors.Is(err, ipmi.ErrAuth) { // trying again could lock the account
			return
		}
		if time.Since(start) > 10*time.Second { // some BMCs hang up when the machine resets
			pause = time.Second
		}
		_ = sleep(ctx, pause)
	}
}

// each does nothing for a session that has been hung up, whose last output is not for later watchers.
func (l *serialLine) each(session context.Context, do func(*watcher)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.watchers {
		if session.Err() == nil {
			do(w)
		}
	}
}

type output struct {
	session context.Context
	*serialLine
}

func (o output) Write(p []byte) (int, error) {
	recorded := map[state.Holder]bool{}
	o.each(o.session, func(w *watcher) {
		if w.out(p); !recorded[w.holder] {
			recorded[w.holder] = true
			_ = record(o.path(w.holder), p) // a full disk must not cost the console
		}
	})
	return len(p), nil
}

func record(path string, p []byte) error {
	if info, err := os.Stat(path); err != nil {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
	} else if info.Size() > maxRecording {
		_ = os.Rename(path, path+".old")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(p)
	return errors.Join(err, f.Close())
}

// Recording returns what a node's console showed to a holder, or during their work. The admins get that of the node's holder.
func (m *Manager) Recording(n *site.Node, holder state.Holder) (text []byte, err error) {
	if record := m.DB.Node(n.Name); holder == state.Admins && record.Holder > 0 {
		holder = record.Holder
	}
	for _, suffix := range []string{".old", ""} {
		part, failure := os.ReadFile(m.recordingPath(n, holder) + suffix)
		if text = append(text, part...); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return text, err
}

// forgetRecordings goes with the erase of what they are of.
func (m *Manager) forgetRecordings(n *site.Node, holder state.Holder) {
	for _, suffix := range []string{".old", ""} {
		_ = os.Remove(m.recordingPath(n, holder) + suffix)
	}
}

// OpenConsole refuses a holder the console of a system that is not theirs, such as the site's own.
// A clean node becomes theirs, since its firmware's menus can write to the disk. right ends with the holder's.
func (m *Manager) OpenConsole(right context.Context, n *site.Node, holder state.Holder) (refusal error) {
	if holder == state.Admins {
		return nil
	}
	err := m.DB.UpdateNode(n.Name, func(r *state.Node) {
		if right.Err() != nil || r.Holder != state.Nobody && r.Holder != holder {
			refusal = fault.Conflict.Errorf("%s has no system of yours; run `deployer deploy` first", n.Name)
		} else {
			r.Holder = holder
		}
	})
	return cmp.Or(refusal, err)
}

// Console joins a user's terminal to a node's, until either ends or ctx does.
func (m *Manager) Console(ctx context.Context, n *site.Node, holder state.Holder, keyboard io.Reader, screen io.Writer) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	shown := make(chan []byte, 4096)
	show := func(p []byte) {
		select {
		case shown <- bytes.Clone(p):
		default: // a slow reader holds up nobody
		}
	}
	l, detach := m.watch(n, &watcher{holder, show, func(err error) { show(fmt.Appendf(nil, "\r\n[deployer: %s]\r\n", Printable(fmt.Sprint(err)))) }})
	defer detach()
	keys := l.keys // which stays while there is a watcher
	go func() {
		defer stop()
		for {
			buf := make([]byte, 256)
			n, err := keyboard.Read(buf)
			if err != nil {
				return
			}
			select {
			case keys <- buf[:n]:
			default: // nor does a BMC that takes nothing
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-shown:
			if _, err := screen.Write(p); err != nil {
				return
			}
		}
	}
}

func (m *Manager) lineOf(n *site.Node) *serialLine {
	l, ok := m.lines.Load(n.Name)
	if !ok {
		l, _ = m.lines.LoadOrStore(n.Name, &serialLine{watchers: map[*watcher]bool{}, path: func(h state.Holder) string { return m.recordingPath(n, h) }})
	}
	return l.(*serialLine)
}
