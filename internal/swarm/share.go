package swarm

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/notify"
	"github.com/deployer-hpc/deployer/internal/pki"
)

// What a node serves to its neighbours.
const (
	pathNews   = "/news"   // ?addr=IP:PORT&far=BOOL of the caller, for the number of each chunk that arrives, in 4 bytes
	pathChunks = "/chunks" // ?numbers=[1,2]
)

// sharing is a node as a source of chunks.
type sharing struct {
	chunks []images.Chunk
	addr   netip.AddrPort
	server *http.Server
	client *http.Transport

	changed notify.Signal
	mu      sync.Mutex
	cache   cache
}

func (n *Node) share() error {
	if len(n.Key) != ed25519.SeedSize {
		return errors.New("the swarm's key is malformed")
	}
	identity, err := pki.NewAuthority(ed25519.NewKeyFromSeed(n.Key))
	if err != nil {
		return err
	}
	listener, err := bulk.Listen(netip.AddrPortFrom(n.IP, 0).String(), identity.MutualConfig())
	if err != nil {
		return fmt.Errorf("serve neighbours: %w", err)
	}
	// On the heap, the ring would let as much garbage pile up again, all of it in fresh pages.
	_, stored := n.Image.Size()
	ring, err := unix.Mmap(-1, 0, int(min(stored, cacheSize)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s := &sharing{
		chunks: n.Image.Chunks, addr: netip.AddrPortFrom(n.IP, uint16(listener.Addr().(*net.TCPAddr).Port)),
		client: bulk.Transport(identity.MutualConfig()), cache: newCache(ring),
	}
	mux := http.NewServeMux()
	mux.HandleFunc(pathChunks, s.serveChunks)
	mux.HandleFunc(pathNews, func(w http.ResponseWriter, r *http.Request) {
		addr, err := netip.ParseAddrPort(r.FormValue("addr"))
		if err == nil {
			n.meet(Neighbour{addr, r.FormValue("far") == "true"})
		}
		s.serveNews(w, r, func(numbers []uint) []uint { return n.newTo(addr, numbers) })
	})
	s.server = &http.Server{
		Handler: mux, ConnContext: bulk.ConnContext, ReadHeaderTimeout: 30 * time.Second,
		ErrorLog: slog.NewLogLogger(n.Log.Handler(), slog.LevelDebug),
	}
	n.sharing = s
	go func() { _ = s.server.Serve(listener) }()
	return nil
}

func (s *sharing) close() {
	_ = s.server.Close()
	s.client.CloseIdleConnections()
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = unix.Munmap(s.cache.ring)
	s.cache = cache{}
}

// keep copies chunks into the cache, and announces them.
func (s *sharing) keep(numbers []uint, chunks []images.Verified) {
	s.mu.Lock()
	for i, number := range numbers {
		s.cache.add(number, chunks[i].Bytes())
	}
	s.mu.Unlock()
	s.changed.Broadcast()
}

func (s *sharing) serveNews(w http.ResponseWriter, r *http.Request, filter func([]uint) []uint) {
	var news []byte
	for told := 0; bulk.Write(w, r, news) == nil; {
		news = news[:0]
		if s.changed.Until(r.Context(), func() bool {
			s.mu.Lock()
			arrivals := slices.Clone(s.cache.log[min(max(told, s.cache.oldest), len(s.cache.log)):])
			told = len(s.cache.log)
			s.mu.Unlock()
			for _, number := range filter(arrivals) {
				news = order.AppendUint32(news, uint32(number))
			}
			return len(news) > 0
		}) != nil {
			return
		}
	}
}

func (s *sharing) serveChunks(w http.ResponseWriter, r *http.Request) {
	asked, err := parseBatch(r.FormValue("numbers"), s.chunks)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var b batch
	held := map[uint][]byte{}
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	*buf = slices.Grow((*buf)[:0], int(asked.stored))
	s.mu.Lock()
	for _, number := range asked.numbers {
		if stored := s.cache.get(number); stored != nil {
			*buf = append(*buf, stored...)
			held[number] = (*buf)[len(*buf)-len(stored):]
			b.add(number, s.chunks[number], maxStored)
		}
	}
	s.mu.Unlock()
	_ = sendBatch(w, r, b, func(number uint) ([]byte, error) { return held[number], nil })
}
