package swarm

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bits-and-blooms/bitset"
	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/pki"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a tracker behind a server on loopback.
type world struct {
	*Tracker
	t       *testing.T
	image   *images.Manifest
	url     string
	client  *http.Client
	sent    atomic.Int64
	members sync.Map // by name
}

func authority(t testing.TB, seed []byte) *pki.Authority {
	a, err := pki.NewAuthority(ed25519.NewKeyFromSeed(seed))
	check(t, err)
	return a
}

func newWorld(t *testing.T) *world {
	store, err := images.OpenStore(t.TempDir())
	check(t, err)
	image, err := store.Import(t.Context(), bytes.NewReader(imagetest.System(t, imagetest.Regular("opt/data", imagetest.Noise(1, 24<<20)))))
	check(t, err)
	config := authority(t, make([]byte, ed25519.SeedSize)).MutualConfig()
	listener, err := bulk.Listen("127.0.0.1:0", config)
	check(t, err)
	w := &world{Tracker: NewTracker(store, image), t: t, image: image, url: "https://" + listener.Addr().String() + "/", client: &http.Client{Transport: bulk.Transport(config)}}
	server := &http.Server{ConnContext: bulk.ConnContext, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var want Want
		if member, _ := w.members.Load(r.URL.Path[1:]); json.NewDecoder(r.Body).Decode(&want) == nil {
			if err := member.(*Member).Serve(rw, r, want, func(size int64) { w.sent.Add(size) }); err != nil {
				t.Error(err)
			}
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return w
}

// guest is a node in a world.
type guest struct {
	*Node
	world  *world
	member *Member
	name   string
	// received is called with the count of chunks after each batch.
	received func(count int) error
}

func (w *world) join() *guest {
	g := &guest{world: w, member: w.Join(loopback, ""), name: fmt.Sprint(rand.Int()), received: func(int) error { return nil }}
	g.Node = &Node{Image: w.image, Server: g, Key: w.Key, IP: loopback, Log: slog.New(slog.DiscardHandler)}
	w.members.Store(g.name, g.member)
	return g
}

func (g *guest) Hello(_ context.Context, h Hello) ([]Neighbour, error) {
	return g.member.Neighbours(h), nil
}

func (g *guest) Want(ctx context.Context, want Want) (*http.Response, error) {
	body, _ := json.Marshal(want)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.world.url+g.name, bytes.NewReader(body))
	return g.world.client.Do(req)
}

// fetch fails unless the node was given each chunk exactly once.
func (g *guest) fetch() error {
	ctx, cancel := context.WithTimeout(g.world.t.Context(), time.Minute)
	defer cancel()
	defer g.world.t.Cleanup(g.Close)
	var mu sync.Mutex
	got, count := map[uint32]bool{}, 0
	all := uint(len(g.Image.Chunks))
	err := g.Fetch(ctx, bitset.New(all).FlipRange(0, all), func(chunks []images.Verified) error {
		mu.Lock()
		for _, c := range chunks {
			got[c.Extents[0].Start] = true
		}
		count += len(chunks)
		sofar := count
		mu.Unlock()
		return g.received(sofar)
	})
	if err == nil && (count != int(all) || len(got) != count) {
		err = fmt.Errorf("%d chunks were written, %d of them different, want %d", count, len(got), all)
	}
	return err
}

// fetchAll has so many more nodes fetch the image at once.
func (w *world) fetchAll(count int) {
	var guests []*guest
	for range count {
		guests = append(guests, w.join())
	}
	var wg sync.WaitGroup
	for _, g := range guests {
		wg.Go(func() {
			if err := g.fetch(); err != nil {
				w.t.Error(err)
			}
		})
	}
	wg.Wait()
}

func (w *world) copies() float64 {
	_, stored := w.image.Size()
	return float64(w.sent.Load()) / float64(stored)
}

func TestNodesFeedEachOther(t *testing.T) {
	w := newWorld(t)
	w.fetchAll(12)
	if w.copies() < 1 || w.copies() > 4 { // about 1, and more on a busy machine
		t.Errorf("the server sent %.2f copies to 12 nodes", w.copies())
	}
}

func TestALateNodeIsFedByAnEarlyOne(t *testing.T) {
	w := newWorld(t)
	w.fetchAll(1)
	w.fetchAll(3)
	if w.copies() >= 3 {
		t.Errorf("the server sent %.2f copies", w.copies())
	}
}

// midway starts a node that stops writing at half of the image, and returns it then.
func (w *world) midway() *guest {
	g, stopped, ended := w.join(), make(chan struct{}), make(chan struct{})
	stop := sync.OnceFunc(func() { close(stopped) })
	g.received = func(count int) error {
		if count > len(w.image.Chunks)/2 {
			stop()
			<-w.t.Context().Done()
		}
		return nil
	}
	go func() { _ = g.fetch(); close(ended) }()
	w.t.Cleanup(func() { <-ended })
	<-stopped
	return g
}

func TestABadNeighbourHoldsUpNobody(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, *sharing){
		"slow": func(*testing.T, *sharing) {},
		"dead": func(_ *testing.T, s *sharing) { _ = s.server.Close() },
		"silent": func(t *testing.T, s *sharing) {
			s.mu.Lock()
			context.AfterFunc(t.Context(), s.mu.Unlock)
		},
		"forgetful": func(_ *testing.T, s *sharing) {
			s.mu.Lock()
			defer s.mu.Unlock()
			clear(s.cache.spans)
		},
		"lying": func(_ *testing.T, s *sharing) {
			s.mu.Lock()
			defer s.mu.Unlock()
			clear(s.cache.ring)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			spoil(t, w.midway().sharing)
			w.fetchAll(3)
		})
	}
}

func TestOnlyMembersAreServed(t *testing.T) {
	w := newWorld(t)
	url := "https://" + w.midway().sharing.addr.String() + pathChunks + "?numbers=[0]"
	get := func(config *tls.Config) error {
		config.InsecureSkipVerify, config.VerifyConnection, config.VerifyPeerCertificate = true, nil, nil
		resp, err := (&http.Client{Transport: bulk.Transport(config)}).Get(url)
		if err == nil {
			err = resp.Body.Close()
		}
		return err
	}
	check(t, get(authority(t, w.Key).MutualConfig()))
	if get(&tls.Config{}) == nil || get(authority(t, NewTracker(nil, w.image).Key).MutualConfig()) == nil {
		t.Error("a stranger was served")
	}
}

func TestFewLinksCrossSwitches(t *testing.T) {
	tracker := NewTracker(nil, &images.Manifest{})
	const switches, each = 4, 20
	crossing := 0
	for i := range switches * each {
		on := byte(i % switches)
		found := tracker.Join(netip.AddrFrom4([4]byte{192, 0, on, byte(i)}), fmt.Sprint(on)).Neighbours(Hello{Port: 1})
		far := 0
		for _, n := range found {
			if n.Far != (n.Addr.Addr().As4()[2] != on) {
				t.Errorf("on switch %d: %+v", on, n)
			} else if n.Far {
				far++
			}
		}
		if crossing += far; len(found) == far && i >= switches {
			t.Errorf("node %d has no neighbour on its switch", i)
		}
	}
	if crossing < switches-1 || crossing > switches*gateways*farLinks {
		t.Errorf("%d links cross switches", crossing)
	}
}

func TestBitmapsAndListsSurviveTheWire(t *testing.T) {
	chunks := make([]images.Chunk, 200)
	rapid.Check(t, func(t *rapid.T) {
		numbers := rapid.SliceOf(rapid.UintRange(0, 220)).Draw(t, "numbers")
		set := bitset.New(0)
		for _, number := range numbers {
			set.Set(number)
		}
		if back := fromBitmap(toBitmap(set)); back.SymmetricDifferenceCardinality(set) != 0 {
			t.Fatalf("%v became %v", set, back)
		}
		list, _ := json.Marshal(numbers)
		b, err := parseBatch(string(list), chunks)
		if outside := slices.ContainsFunc(numbers, func(n uint) bool { return n >= 200 }); (err != nil) != outside || err == nil && !slices.Equal(b.numbers, numbers) {
			t.Fatalf("%s gave %v, %v", list, b.numbers, err)
		}
	})
}

func TestTheCacheHoldsTheLatestChunksIntact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCache(make([]byte, 100))
		var all [][]byte
		for number, size := range rapid.SliceOf(rapid.IntRange(1, 30)).Draw(t, "sizes") {
			all = append(all, imagetest.Noise(byte(number), size))
			c.add(uint(number), all[number])
			for earlier, want := range all {
				if got := c.get(uint(earlier)); (got != nil || earlier >= number-1) && !bytes.Equal(got, want) {
					t.Fatalf("after chunk %d, chunk %d is %x", number, earlier, got)
				}
			}
		}
	})
}
