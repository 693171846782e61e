// Package fair keeps one user, node or deployment from taking all of something.
package fair

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"

	"golang.org/x/time/rate"
)

// Slots gives each key the same number of places. It remembers only the keys that are in use.
type Slots[K comparable] struct {
	Each int

	mu    sync.Mutex
	lanes map[K]*lane
}

type lane struct {
	taken chan struct{}
	users int // waiting ones too
}

func (s *Slots[K]) join(key K) (taken chan struct{}, leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes == nil {
		s.lanes = map[K]*lane{}
	}
	l := s.lanes[key]
	if l == nil {
		l = &lane{taken: make(chan struct{}, s.Each)}
		s.lanes[key] = l
	}
	l.users++
	return l.taken, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l.users--; l.users == 0 {
			delete(s.lanes, key)
		}
	}
}

func giveBack(taken chan struct{}, leave func()) func() {
	return sync.OnceFunc(func() {
		<-taken
		leave()
	})
}

// Take waits for one of key's places. free may be called more than once.
func (s *Slots[K]) Take(ctx context.Context, key K) (free func(), _ error) {
	taken, leave := s.join(key)
	select {
	case taken <- struct{}{}:
		return giveBack(taken, leave), nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}

// Try is Take without the wait.
func (s *Slots[K]) Try(key K) (free func(), ok bool) {
	taken, leave := s.join(key)
	select {
	case taken <- struct{}{}:
		return giveBack(taken, leave), true
	default:
		leave()
		return nil, false
	}
}

// Pacer shares a rate among keys in turn, however many wait under each.
type Pacer[K comparable] struct {
	limiter *rate.Limiter
	heads   Slots[K]
}

const maxBurst = 20

// NewPacer allows so many a second.
func NewPacer[K comparable](perSecond int) *Pacer[K] {
	return &Pacer[K]{limiter: rate.NewLimiter(rate.Limit(perSecond), min(perSecond, maxBurst)), heads: Slots[K]{Each: 1}}
}

// SetRate changes how many a second.
func (p *Pacer[K]) SetRate(perSecond int) {
	p.limiter.SetLimit(rate.Limit(perSecond))
	p.limiter.SetBurst(min(perSecond, maxBurst))
}

// Wait returns when key may go ahead once.
func (p *Pacer[K]) Wait(ctx context.Context, key K) error {
	free, err := p.heads.Take(ctx, key)
	if err != nil {
		return err
	}
	defer free()
	// Given a deadline, the limiter would fail before it. One turn is short.
	return cmp.Or(p.limiter.Wait(context.WithoutCancel(ctx)), context.Cause(ctx))
}

// Connections returns an http.Server's ConnState, which closes a peer's connections past so many.
func Connections(each int, peer func(net.Conn) string) func(net.Conn, http.ConnState) {
	var open sync.Map
	slots := &Slots[string]{Each: each}
	return func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if free, ok := slots.Try(peer(conn)); ok {
				open.Store(conn, free)
			} else {
				_ = conn.Close()
			}
		case http.StateClosed, http.StateHijacked:
			if free, ok := open.LoadAndDelete(conn); ok {
				free.(func())()
			}
		}
	}
}

// ByAddress takes connections from one IP address for one peer's.
func ByAddress(conn net.Conn) string {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return host
}
