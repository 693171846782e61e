// Package hub is the server's side of the agents: it tells the PXE server which
// nodes to boot, enrols their agents, and hands them tasks and chunks.
package hub

import (
	"crypto/rand"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/fair"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/swarm"
	"github.com/deployer-hpc/deployer/pxe"
)

// Hub knows each node's current Boot. Whatever belongs to another is refused.
type Hub struct {
	site      func() *site.Site
	authority *pki.Authority
	store     *images.Store
	servers   map[string]netip.AddrPort // by network
	manifests sync.Map                  // for packed
	jobs      atomic.Int64              // that are running
	sending   fair.Slots[string]        // chunks, by group

	mu      sync.Mutex
	boots   map[string]*Boot // by node
	byToken map[string]*Boot
	swarms  map[swarmKey]*swarm.Tracker

	door      sync.Mutex // taken before mu
	welcome   *Welcome
	strangers map[string]*Stranger // by MAC
}

// New returns a Hub that expects no node. servers says where the agents of each network reach it.
func New(s func() *site.Site, authority *pki.Authority, store *images.Store, servers map[string]netip.AddrPort) *Hub {
	return &Hub{
		site: s, authority: authority, store: store, servers: servers, sending: fair.Slots[string]{Each: maxSending},
		boots: map[string]*Boot{}, byToken: map[string]*Boot{}, swarms: map[swarmKey]*swarm.Tracker{},
	}
}

// Expect offers the boot kit to a node, which must be off: whatever runs there could take the token.
func (h *Hub) Expect(node string) *Boot {
	return h.replace(node, &Boot{hub: h, ID: rand.Text(), node: node, token: rand.Text()})
}

// ExpectWarm is for a node whose own system will start the boot kit, with the command line that it returns.
func (h *Hub) ExpectWarm(n *site.Node) (*Boot, []string) {
	b := h.replace(n.Name, &Boot{hub: h, ID: rand.Text(), node: n.Name, token: rand.Text(), warm: true})
	return b, h.cmdline(n, b)
}

func (h *Hub) cmdline(n *site.Node, b *Boot) []string {
	params := agentapi.Params{
		Server:  h.servers[n.Network.Name],
		Pin:     h.authority.Pin(),
		Token:   b.token,
		Addr:    netip.PrefixFrom(n.IP, n.Network.Subnet.Bits()),
		Gateway: n.Network.Gateway,
	}
	return append(n.ConsoleParams(), params.Cmdline()...)
}

// Resume accepts again the certificate of a boot from before the server restarted.
func (h *Hub) Resume(node, id string) {
	h.replace(node, &Boot{hub: h, ID: id, node: node, enrolled: true})
}

// End voids the token and certificate of a node's boot. From now on the node boots its disk.
func (h *Hub) End(node string) { h.replace(node, nil) }

// Current returns the node's boot, or nil.
func (h *Hub) Current(node string) *Boot {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.boots[node]
}

func (h *Hub) replace(node string, b *Boot) *Boot {
	h.mu.Lock()
	defer h.mu.Unlock()
	if old := h.boots[node]; old != nil {
		delete(h.byToken, old.token)
		old.fail(errEnded)
	}
	h.boots[node] = b
	if b != nil && b.token != "" {
		h.byToken[b.token] = b
	}
	return b
}

// Booter returns what the PXE server of a network asks.
func (h *Hub) Booter(network *site.Network) pxe.Booter {
	return booter{h, network}
}

type booter struct {
	hub     *Hub
	network *site.Network
}

func (b booter) Machine(mac net.HardwareAddr) (pxe.Machine, bool) {
	n, ok := b.hub.nodeByMAC(mac)
	if !ok || !b.serves(n.Network) {
		return pxe.Machine{}, false
	}
	m := pxe.Machine{Name: n.Name, Addr: n.IP, SecureBoot: n.SecureBoot, Arm: n.Arch == arch.Arm}
	if boot := b.hub.Current(n.Name); boot != nil && boot.expected() {
		m.Boot = &pxe.Spec{Cmdline: b.hub.cmdline(n, boot)}
	}
	return m, true
}

func (b booter) Saw(e pxe.Event) {
	if n, ok := b.hub.nodeByMAC(e.MAC); ok {
		if boot := b.hub.Current(n.Name); boot != nil {
			boot.saw(e)
		}
	}
}
