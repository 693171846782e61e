package swarm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/bits-and-blooms/bitset"

	"github.com/deployer-hpc/deployer/images"
)

const (
	maxPeers   = 32
	helloEvery = 2 * time.Second
)

// peer is a neighbour as a source of chunks. The fields that change need the node's lock.
type peer struct {
	Neighbour
	news   chan struct{}
	has    []uint        // in the order in which it got them
	told   bitset.BitSet // all that it has spoken of
	flight *flight
	failed error
}

// offer counts the neighbours that have a chunk.
type offer struct{ near, far int }

func (n *Node) count(p *peer, number uint, change int) {
	if !n.missing.Test(number) {
		return
	}
	o := n.offers[number]
	if p.Far {
		o.far += change
	} else {
		o.near += change
	}
	if n.offers[number] = o; o == (offer{}) {
		delete(n.offers, number)
	}
}

// working counts the neighbours that have neither failed nor fallen behind with a transfer.
func (n *Node) working() (near, far int) {
	for _, p := range n.peers {
		switch {
		case p.failed != nil || p.flight != nil && !p.flight.timely():
		case p.Far:
			far++
		default:
			near++
		}
	}
	return near, far
}

func (n *Node) keepNeighbours() {
	for tick := time.Tick(helloEvery); ; {
		select {
		case <-n.ctx.Done():
			return
		case <-tick:
			n.greet()
		}
	}
}

// greet asks the server for neighbours, if the node has too few or they do not feed it.
func (n *Node) greet() {
	hello, starved := Hello{Port: n.sharing.addr.Port()}, false
	n.locked(func() {
		hello.Near, hello.Far = n.working()
		starved, n.starved = n.starved, false
	})
	if hello.Near >= nearLinks && !starved {
		return
	}
	found, err := n.Server.Hello(n.ctx, hello)
	if err != nil {
		n.end(err)
	}
	for _, neighbour := range found {
		n.meet(neighbour)
	}
}

// meet starts fetching from a neighbour, unless the node does so already or has given up on it.
func (n *Node) meet(neighbour Neighbour) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if near, far := n.working(); n.ctx.Err() != nil || n.peers[neighbour.Addr] != nil || near+far >= maxPeers {
		return
	}
	p := &peer{Neighbour: neighbour, news: make(chan struct{}, 1)}
	n.peers[p.Addr] = p
	ctx, cancel := context.WithCancel(n.ctx)
	run := func(work func(context.Context, *peer) error) {
		n.drop(p, work(ctx, p))
		cancel()
		wake(p.news)
	}
	n.workers.Go(func() { run(n.listen) })
	n.workers.Go(func() { run(n.pullPeer) })
}

func (n *Node) drop(p *peer, why error) {
	if errors.Is(why, images.ErrDamaged) {
		n.Log.Warn("a neighbour sent wrong bytes", "neighbour", p.Addr.Addr(), "error", why)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, number := range p.has {
		n.count(p, number, -1)
	}
	p.has, p.failed = nil, why
	wake(n.hungry)
}

func (n *Node) ask(ctx context.Context, p *peer, path string, query url.Values) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+p.Addr.String()+path+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := n.sharing.client.RoundTrip(req)
	if err == nil && resp.StatusCode != http.StatusOK {
		return nil, errors.Join(errors.New(resp.Status), resp.Body.Close())
	}
	return resp, err
}

// listen follows what a neighbour receives. Asking for that makes this node its neighbour too.
func (n *Node) listen(ctx context.Context, p *peer) error {
	resp, err := n.ask(ctx, p, pathNews, url.Values{"addr": {n.sharing.addr.String()}, "far": {fmt.Sprint(p.Far)}})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	news := bufio.NewReader(io.LimitReader(resp.Body, 4*int64(len(n.Image.Chunks))+1))
	for word := make([]byte, 4); ; {
		if _, err := io.ReadFull(news, word); err != nil {
			return err
		}
		number := uint(order.Uint32(word))
		n.locked(func() {
			if number < n.missing.Len() {
				p.told.Set(number)
			}
			if n.missing.Test(number) && p.failed == nil {
				p.has = append(p.has, number)
				n.count(p, number, +1)
			}
		})
		if news.Buffered() == 0 {
			wake(p.news)
		}
	}
}

// newTo leaves out the chunks that a neighbour is known to have, which halves the news.
func (n *Node) newTo(addr netip.AddrPort, numbers []uint) []uint {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.peers[addr]; p != nil {
		return slices.DeleteFunc(numbers, p.told.Test)
	}
	return numbers
}

func (n *Node) pullPeer(ctx context.Context, p *peer) error {
	var buf []byte
	for ctx.Err() == nil {
		b, f, more := n.nextFrom(p)
		if f == nil {
			n.wait(p.news, more)
			continue
		}
		list, _ := json.Marshal(b.numbers)
		resp, err := n.ask(ctx, p, pathChunks, url.Values{"numbers": {string(list)}})
		if err != nil {
			n.land(f)
			return err
		}
		// It leaves out those that it no longer has.
		buf = slices.Grow(buf[:0], int(b.stored))
		if _, err := n.receive(resp, f, buf[:b.stored]); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// nextFrom takes from a neighbour's chunks those that the fewest others have.
// Without a flight, more says whether it has some that are expected from elsewhere.
func (n *Node) nextFrom(p *peer) (b batch, _ *flight, more bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p.flight = nil
	p.has = slices.DeleteFunc(p.has, func(number uint) bool { return !n.missing.Test(number) })
	const lookAhead = 256
	var free []uint
	idle := n.idle()
	for _, number := range p.has {
		if !n.flying[number].timely() && (!p.Far || n.offers[number].near == 0 || idle) {
			if free = append(free, number); len(free) == lookAhead {
				break
			}
		}
	}
	if len(free) == 0 {
		return b, nil, len(p.has) > 0
	}
	// Otherwise all would ask it for the same chunks, and have nothing to give each other.
	first := rand.N(len(free))
	free = slices.Concat(free[first:], free[:first])
	holders := func(number uint) int { return n.offers[number].near + n.offers[number].far }
	slices.SortStableFunc(free, func(a, b uint) int { return holders(a) - holders(b) })
	for _, number := range free {
		if !b.add(number, n.Image.Chunks[number], n.pace.limit()) {
			break
		}
		n.count(p, number, -1)
	}
	p.has = slices.DeleteFunc(p.has, func(number uint) bool { return slices.Contains(b.numbers, number) })
	p.flight = n.takeOff(b)
	return b, p.flight, true
}
