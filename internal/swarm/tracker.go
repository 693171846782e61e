package swarm

import (
	"crypto/ed25519"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"

	"github.com/deployer-hpc/deployer/images"
)

const (
	// A node looks for so many neighbours. It has twice as many on average, since links go both ways.
	nearLinks = 4
	// Only so many nodes of a switch have neighbours on others, and they look for so many.
	gateways, farLinks = 2, 2
)

// Tracker is the server's side of one swarm.
type Tracker struct {
	// Key is the seed of the one TLS key by which the members know each other.
	Key []byte

	store  *images.Store
	chunks []images.Chunk
	turns  chan struct{}

	mu       sync.Mutex
	members  int
	switches map[string][]*Member // those that serve neighbours
	gateways []*Member
	clock    int64   // counts the chunks sent
	sentAt   []int64 // the clock when each was last sent
	cursor   uint    // the chunk after the last
}

// NewTracker returns a swarm with no members.
func NewTracker(store *images.Store, image *images.Manifest) *Tracker {
	_, key, _ := ed25519.GenerateKey(nil)
	return &Tracker{
		Key: key.Seed(), store: store, chunks: image.Chunks, turns: make(chan struct{}, turns),
		switches: map[string][]*Member{}, sentAt: make([]int64, len(image.Chunks)),
	}
}

// Member is a node as the Tracker knows it.
type Member struct {
	tracker  *Tracker
	ip       netip.Addr
	onSwitch string
	joined   int64

	// Under tracker.mu.
	port    uint16
	links   int
	gateway bool
	left    bool
	turn    *turn
}

// Join adds a node, which must Leave.
func (t *Tracker) Join(ip netip.Addr, onSwitch string) *Member {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.members++
	return &Member{tracker: t, ip: ip, onSwitch: onSwitch, joined: t.clock}
}

// Leave removes a node, and tells whether it was the last.
func (m *Member) Leave() (last bool) {
	t := m.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	m.left = true
	m.endTurn()
	is := func(other *Member) bool { return other == m }
	t.switches[m.onSwitch], t.gateways = slices.DeleteFunc(t.switches[m.onSwitch], is), slices.DeleteFunc(t.gateways, is)
	t.members--
	return t.members == 0
}

// Neighbours answers a Hello.
func (m *Member) Neighbours(hello Hello) (found []Neighbour) {
	t := m.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.left || hello.Port == 0 {
		return nil
	}
	if m.port == 0 {
		t.switches[m.onSwitch] = append(t.switches[m.onSwitch], m)
	}
	m.port = hello.Port
	found = m.link(t.switches[m.onSwitch], nearLinks-max(hello.Near, 0), false)

	var others []*Member
	for _, g := range t.gateways {
		if g.onSwitch != m.onSwitch {
			others = append(others, g)
		}
	}
	if !m.gateway && len(t.gateways)-len(others) < gateways {
		m.gateway, t.gateways = true, append(t.gateways, m)
	}
	if m.gateway {
		found = append(found, m.link(others, farLinks-max(hello.Far, 0), true)...)
	}
	return found
}

// link chooses from a random sample those with the fewest links, or the first to join would have the most.
func (m *Member) link(pool []*Member, count int, far bool) (found []Neighbour) {
	var sample []*Member
	for tries := 0; len(sample) < 2*count && tries < 16*count && len(pool) > 0; tries++ {
		if other := pool[rand.N(len(pool))]; other != m && !slices.Contains(sample, other) {
			sample = append(sample, other)
		}
	}
	slices.SortStableFunc(sample, func(a, b *Member) int { return a.links - b.links })
	for _, other := range sample[:min(max(count, 0), len(sample))] {
		m.links++
		other.links++
		found = append(found, Neighbour{netip.AddrPortFrom(other.ip, other.port), far})
	}
	return found
}
