package swarm

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bits-and-blooms/bitset"
)

// The server feeds a few nodes at a time. If it fed all, each would receive its
// chunk slowly, and have nothing to pass on meanwhile.
const (
	turns = 6
	// A turn ends with the node's next request, or after this long, in case it is slow or dead.
	turnTime = time.Second
)

type turn struct {
	used  bool
	timer *time.Timer
}

// endTurn needs the tracker's lock.
func (m *Member) endTurn() {
	if m.turn != nil {
		m.turn.timer.Stop()
		m.turn = nil
		<-m.tracker.turns
	}
}

// takeTurn tells whether the member may be served now. If not, it returns when
// the member's turn has come, and keeps that for its next request.
func (m *Member) takeTurn(ctx context.Context) (now bool) {
	t := m.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.turn != nil && !m.turn.used {
		m.turn.used = true
		return true
	}
	m.endTurn()
	select {
	case t.turns <- struct{}{}:
		now = true
	default:
		t.mu.Unlock()
		select {
		case t.turns <- struct{}{}:
			t.mu.Lock()
		case <-ctx.Done():
			t.mu.Lock()
			return false
		}
		m.endTurn() // another of its requests may have got one meanwhile
	}
	mine := &turn{used: now}
	mine.timer = time.AfterFunc(turnTime, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if m.turn == mine {
			m.endTurn()
		}
	})
	m.turn = mine
	return now
}

// choose prefers chunks that nobody was sent since the member joined. It goes round the
// image, so a node that joins late shares what remains, and is sent the start afterwards.
func (m *Member) choose(want Want) (b batch) {
	t := m.tracker
	wanted := fromBitmap(want.Chunks)
	t.mu.Lock()
	defer t.mu.Unlock()
	limit := min(want.Limit, maxStored)
	var sent []uint
	for number := range circle(wanted, t.cursor, uint(len(t.chunks))) {
		if t.sentAt[number] > m.joined {
			sent = append(sent, number)
		} else if b.add(number, t.chunks[number], limit) {
			t.cursor = number + 1
		} else {
			break
		}
	}
	if len(b.numbers) == 0 && want.Starved {
		// The longer ago it was sent, the less likely it is on its way.
		slices.SortFunc(sent, func(a, b uint) int { return cmp.Compare(t.sentAt[a], t.sentAt[b]) })
		for _, number := range sent {
			if !b.add(number, t.chunks[number], limit) {
				break
			}
		}
	}
	for _, number := range b.numbers {
		t.clock++
		t.sentAt[number] = t.clock
	}
	if len(b.numbers) == 0 {
		m.endTurn()
	}
	return b
}

// circle yields the numbers of a set that are below end: first those from start on, then the others.
func circle(set *bitset.BitSet, start, end uint) func(func(uint) bool) {
	return func(yield func(uint) bool) {
		for _, span := range [][2]uint{{start, end}, {0, start}} {
			for number, ok := set.NextSet(span[0]); ok && number < span[1]; number, ok = set.NextSet(number + 1) {
				if !yield(number) {
					return
				}
			}
		}
	}
}

// statusAskAgain answers a request that had to wait: what it wanted may have come from neighbours meanwhile.
const statusAskAgain = http.StatusResetContent

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Serve answers a Want, and tells sending how many bytes that will be. It fails
// only if the store does, when the answer may have begun.
func (m *Member) Serve(w http.ResponseWriter, r *http.Request, want Want, sending func(int64)) error {
	if !want.Alone && !m.takeTurn(r.Context()) {
		w.WriteHeader(statusAskAgain)
		return nil
	}
	b := m.choose(want)
	sending(b.stored)
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	return sendBatch(w, r, b, func(number uint) ([]byte, error) {
		c := m.tracker.chunks[number]
		*buf = slices.Grow((*buf)[:0], int(c.Stored.Size))[:c.Stored.Size]
		return *buf, m.tracker.store.ReadChunk(c.ID, *buf)
	})
}
