package hub

import (
	"encoding/hex"
	"net"
	"net/netip"
	"slices"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/pxe"
)

// Stranger is a machine that no site file names, and that has been offered the boot kit.
type Stranger struct {
	*Boot
	Node     *site.Node // made up, under the name of its MAC address
	Firmware pxe.Firmware
}

// Welcome says which strangers to boot.
type Welcome struct {
	Network    *site.Network
	Addrs      []netip.Addr // to lend them
	SecureBoot bool
	Arrived    chan<- *Stranger // has room for all of Addrs
}

// OpenDoor offers the boot kit to unknown machines that boot from the network, until shut is called. It fails if the door is open.
func (h *Hub) OpenDoor(w Welcome) (shut func(), ok bool) {
	h.door.Lock()
	defer h.door.Unlock()
	if h.welcome != nil {
		return nil, false
	}
	h.welcome, h.strangers = &w, map[string]*Stranger{}
	return func() {
		h.door.Lock()
		defer h.door.Unlock()
		for _, s := range h.strangers {
			h.End(s.Node.Name)
		}
		h.welcome, h.strangers = nil, nil
	}, true
}

func (b booter) serves(n *site.Network) bool {
	return n.Name == b.network.Name || n.Through != nil && n.Through.Name == b.network.Name
}

// Knock makes a machine known, if the door is open.
func (b booter) Knock(mac net.HardwareAddr, firmware pxe.Firmware, arm bool) {
	h := b.hub
	h.door.Lock()
	defer h.door.Unlock()
	// A known node whose network is another's is no stranger.
	_, known := h.site().NodeByMAC(mac)
	w := h.welcome
	if known || w == nil || !b.serves(w.Network) || h.strangers[string(mac)] != nil || len(h.strangers) == len(w.Addrs) {
		return
	}
	n := &site.Node{Name: hex.EncodeToString(mac), MACs: []net.HardwareAddr{slices.Clone(mac)}, IP: w.Addrs[len(h.strangers)], Network: w.Network, SecureBoot: w.SecureBoot}
	if arm {
		n.Arch = arch.Arm
	}
	n.Console = site.DefaultConsole(n.Arch)
	h.strangers[string(mac)] = &Stranger{h.Expect(n.Name), n, firmware}
	w.Arrived <- h.strangers[string(mac)]
}

func (h *Hub) nodeByMAC(mac net.HardwareAddr) (*site.Node, bool) {
	if n, ok := h.site().NodeByMAC(mac); ok {
		return n, true
	}
	h.door.Lock()
	defer h.door.Unlock()
	if s := h.strangers[string(mac)]; s != nil {
		return s.Node, true
	}
	return nil, false
}
