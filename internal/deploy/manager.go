// Package deploy owns the node state machine:
//
//	off --BMC, PXE--> agent --inspect, write--> kexec --SSH check--> ready
//	                    ^------------ BMC, PXE, erase ----------------------'
//
// Each node moves through it in a goroutine of its own, at its own pace, and
// takes part in one operation at a time.
package deploy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/fair"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/notify"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/ipmi"
)

// BMC controls one node's power.
type BMC interface {
	Power(context.Context) (ipmi.State, error)
	On(context.Context) error
	Off(context.Context) error
	Cycle(context.Context) error
	Boot(context.Context, ipmi.Device) error
	Watts(context.Context) (float64, error)
	Console(ctx context.Context, keys <-chan []byte, out io.Writer) error
}

// Systems reaches deployed systems.
type Systems interface {
	AuthorizedKey() string
	Dial(context.Context, netip.Addr) (net.Conn, error)
	Run(ctx context.Context, host remote.Host, command string, stdin []byte) ([]byte, error)
	Stream(ctx context.Context, host remote.Host, command string, stdin []byte, stdout io.Writer) error
}

// Config is what a Manager works with.
type Config struct {
	Site    func() *site.Site // as it is now
	DB      *state.DB
	Store   *images.Store
	Catalog *catalog.Catalog
	Hub     *hub.Hub
	BMC     func(*site.Node) BMC // called once for each node, and again if its BMC changes
	Systems Systems
	// SiteEnvironment finds the version that idle nodes run, if the site has one.
	SiteEnvironment func() (state.Version, error)
	Log             *slog.Logger
}

// Manager carries out everything that is done to nodes.
type Manager struct {
	Config
	// Changed is broadcast when a deployment's log grows.
	Changed notify.Signal
	// Settled is broadcast when a node finishes an operation, or its cleaning.
	Settled notify.Signal

	ctx                context.Context // outlives clients
	stop               context.CancelCauseFunc
	wg                 sync.WaitGroup
	bmcs               sync.Map // bmcKey -> BMC
	lines              sync.Map // node -> *serialLine
	powerOns, starts   *fair.Pacer[state.Holder]
	bmcCalls, consoles fair.Slots[state.Holder]
	signed             sync.Map     // digest -> func() error, for a while
	awaited            atomic.Int64 // systems that are booting

	mu       sync.Mutex
	busy     map[string]*operation
	running  map[int64]*run
	cleaning map[string]*cleaning
}

// errShutdown ends work without recording an outcome, so that the next start resumes it.
var errShutdown = errors.New("the server is shutting down")

// ShuttingDown tells whether err only says that the Manager was closed.
func ShuttingDown(err error) bool { return errors.Is(err, errShutdown) }

// Start resumes whatever the last server left unfinished.
func Start(c Config) (*Manager, error) {
	m := &Manager{Config: c, busy: map[string]*operation{}, running: map[int64]*run{}, cleaning: map[string]*cleaning{}}
	m.powerOns, m.bmcCalls.Each, m.consoles.Each = fair.NewPacer[state.Holder](c.Site().PowerOnRate), maxBMCCalls, maxWatched
	m.starts = fair.NewPacer[state.Holder](50 * runtime.GOMAXPROCS(0))
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	for name, record := range c.DB.Nodes() {
		if _, ok := c.Site().Node(name); ok && record.Boot != "" {
			c.Hub.Resume(name, record.Boot)
		}
	}
	if err := m.resumeDeployments(); err != nil {
		m.Close()
		return nil, err
	}
	for _, n := range c.Site().Nodes {
		m.startCleaning(n)
	}
	return m, nil
}

// Close stops all work and waits for it.
func (m *Manager) Close() {
	m.mu.Lock() // nothing new starts after this
	m.stop(errShutdown)
	m.mu.Unlock()
	m.wg.Wait()
	for _, line := range m.lines.Range { // until each has logged out
		l := line.(*serialLine)
		l.turn.Lock()
		l.turn.Unlock() //nolint:staticcheck // it only waits
	}
}

// Resolve returns the site's nodes that a node set names, in order.
func (m *Manager) Resolve(set string) ([]*site.Node, error) { return m.resolve(set, m.Site().Node) }

// ResolveAny is Resolve for power and consoles, which the site's other machines have too.
func (m *Manager) ResolveAny(set string) ([]*site.Node, error) { return m.resolve(set, m.Site().Any) }

func (m *Manager) resolve(set string, find func(string) (*site.Node, bool)) ([]*site.Node, error) {
	names, err := nodeset.Expand(set)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	if len(names) == 0 {
		return nil, fault.Invalid.Errorf("the node set %q is empty", set)
	}
	var (
		nodes   []*site.Node
		unknown []string
		seen    = map[*site.Node]bool{} // names differing in case
	)
	for _, name := range names {
		if n, ok := find(name); !ok {
			unknown = append(unknown, name)
		} else if !seen[n] {
			seen[n], nodes = true, append(nodes, n)
		}
	}
	if len(unknown) > 0 {
		return nil, fault.NotFound.Errorf("unknown node %.200s; this site has %.200s", nodeset.Fold(unknown), nodeset.Fold(Names(m.Site().Nodes)))
	}
	return nodes, nil
}

// Names returns the names of nodes.
func Names(nodes []*site.Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}

// endBoot makes the node's agent a stranger, also to the next server.
func (m *Manager) endBoot(n *site.Node) error {
	m.Hub.End(n.Name)
	return m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Boot, r.RescueKey = "", "" })
}

// ChangeSite calls swap, which makes next the site, unless that would lose a node that is busy or held.
func (m *Manager) ChangeSite(next *site.Site, held func(node string) bool, swap func()) error {
	m.mu.Lock()
	var lost []string
	for _, n := range m.Site().Nodes {
		now, ok := next.Node(n.Name)
		same := ok && now.Name == n.Name && now.IP == n.IP && now.MACs[0].String() == n.MACs[0].String() && now.Scheduler.Is(n.Scheduler)
		if !same && (held(n.Name) || m.busy[n.Name] != nil || m.cleaning[n.Name] != nil) {
			lost = append(lost, n.Name)
		}
	}
	if len(lost) == 0 {
		swap()
	}
	if m.mu.Unlock(); len(lost) > 0 {
		return fault.Conflict.Errorf("%.200s: in use, so it cannot be removed or get another address or scheduler; drain it, and wait until nobody has it", nodeset.Fold(lost))
	}
	m.powerOns.SetRate(next.PowerOnRate)
	for _, n := range next.Nodes {
		m.startCleaning(n)
	}
	return nil
}
