package swarm

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/bits-and-blooms/bitset"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/imaging"
)

// Server is a node's way to its Tracker. Both calls try until they are answered, and fail if refused.
type Server interface {
	Hello(context.Context, Hello) ([]Neighbour, error)
	Want(context.Context, Want) (*http.Response, error)
}

// Node is a node's side of a swarm, and the imaging.Source of one image.
type Node struct {
	Image  *images.Manifest
	Server Server
	Key    []byte     // the Tracker's, or nil if no other node is expected
	IP     netip.Addr // on which to serve neighbours
	Log    *slog.Logger

	sharing *sharing // nil without a Key
	put     func([]images.Verified) error
	ctx     context.Context // of Fetch
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	hungry  chan struct{} // wakes the first of those that fetch from the server

	mu        sync.Mutex
	missing   *bitset.BitSet
	unwritten uint
	peers     map[netip.AddrPort]*peer // those that failed too
	offers    map[uint]offer           // of missing chunks
	flights   map[*flight]bool
	flying    map[uint]*flight // the latest that each chunk is in
	pace      pace
	drained   bool // the server has nothing more that others were not sent
	starved   bool // it was asked for such chunks since the last Hello
}

var errComplete = errors.New("every chunk is written")

// Fetch gets the missing chunks. It may be called once. Neighbours are served until Close.
func (n *Node) Fetch(ctx context.Context, missing *bitset.BitSet, put func([]images.Verified) error) error {
	if missing.None() {
		return nil
	}
	n.put, n.missing, n.unwritten, n.pace = put, missing, missing.Count(), firstPace
	n.peers, n.offers, n.flights, n.flying = map[netip.AddrPort]*peer{}, map[uint]offer{}, map[*flight]bool{}, map[uint]*flight{}
	n.hungry = make(chan struct{}, 1)
	n.ctx, n.end = context.WithCancelCause(ctx)
	if n.Key != nil {
		if err := n.share(); err != nil {
			n.end(err)
		} else {
			n.greet()
			n.workers.Go(n.keepNeighbours)
		}
	}
	for i := range imaging.Workers() {
		n.workers.Go(func() { n.end(n.pullServer(i)) })
	}
	<-n.ctx.Done()
	n.locked(func() {}) // after this, no neighbour is added
	n.workers.Wait()
	if err := context.Cause(n.ctx); !errors.Is(err, errComplete) {
		return err
	}
	return nil
}

// Close stops serving neighbours. It may be called again, but not during Fetch.
func (n *Node) Close() {
	if n.sharing != nil {
		n.sharing.close()
	}
}

func (n *Node) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

// wait returns at a signal or, if poll is set, when a transfer may have become overdue.
func (n *Node) wait(signal <-chan struct{}, poll bool) {
	var later <-chan time.Time
	if poll {
		later = time.After(transferTime)
	}
	select {
	case <-signal:
	case <-later:
	case <-n.ctx.Done():
	}
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// maxBacklog is how many chunks may wait at neighbours before a node stops taking new ones from the
// server. Otherwise a fast server would outrun the nodes' caches, and send everything several times.
const maxBacklog = 128

// pullServer is one of the requests that a node keeps open to the server. With neighbours it needs fewer.
func (n *Node) pullServer(rank int) error {
	buf := make([]byte, maxStored)
	signal := n.hungry
	if rank > 0 {
		signal = nil
	}
	for n.ctx.Err() == nil {
		want, f := n.nextWant(rank)
		if f == nil {
			n.wait(signal, true)
			continue
		}
		resp, err := n.Server.Want(n.ctx, want)
		if err != nil {
			return err
		}
		if resp.StatusCode == statusAskAgain {
			_ = resp.Body.Close()
			n.land(f)
			continue
		}
		switch got, err := n.receive(resp, f, buf); {
		case errors.Is(err, images.ErrDamaged):
			return err
		case err != nil || got == 0 && want.Starved:
			n.wait(nil, true)
		case got == 0:
			n.locked(func() { n.drained = true })
		}
	}
	return context.Cause(n.ctx)
}

// nextWant returns no flight if the server should not be asked now.
func (n *Node) nextWant(rank int) (Want, *flight) {
	n.mu.Lock()
	defer n.mu.Unlock()
	near, far := n.working()
	if rank > 0 && rank >= imaging.Workers()/(1+near+far) || n.missing.None() {
		return Want{}, nil
	}
	idle := n.idle()
	if !idle && (n.drained || len(n.offers)-len(n.flying) > maxBacklog) {
		return Want{}, nil
	}
	wanted := n.missing.Clone()
	if !idle {
		for number := range n.flying {
			wanted.Clear(number)
		}
		for number := range n.offers {
			wanted.Clear(number)
		}
	}
	want := Want{Chunks: toBitmap(wanted), Limit: n.pace.limit(), Starved: n.drained, Alone: near+far == 0}
	if n.sharing == nil {
		want.Limit = maxStored
	}
	n.starved = n.starved || want.Starved
	return want, n.takeOff(batch{})
}

// receive writes the chunks of a response, ends its flight, and returns how many they were.
func (n *Node) receive(resp *http.Response, f *flight, buf []byte) (int, error) {
	defer n.land(f)
	defer resp.Body.Close()
	b, err := parseBatch(resp.Header.Get(chunksHeader), n.Image.Chunks)
	if err != nil || len(b.numbers) == 0 {
		return 0, err
	}
	n.locked(func() { n.load(f, b) })
	chunks, err := readBatch(resp.Body, b, n.Image.Chunks, buf)
	if err != nil {
		return 0, err
	}
	var fresh []images.Verified
	var numbers []uint
	n.locked(func() {
		f.arrived = true
		n.pace.observe(time.Since(f.start), b.stored)
		for i, number := range b.numbers {
			if n.missing.Test(number) { // it may have been asked for twice
				n.missing.Clear(number)
				delete(n.offers, number)
				fresh, numbers = append(fresh, chunks[i]), append(numbers, number)
			}
		}
	})
	if n.sharing != nil {
		n.sharing.keep(numbers, fresh)
	}
	if err := n.put(fresh); err != nil {
		n.end(err)
		return len(chunks), nil
	}
	n.locked(func() {
		if n.unwritten -= uint(len(fresh)); n.unwritten == 0 {
			n.end(errComplete)
		}
	})
	return len(chunks), nil
}
