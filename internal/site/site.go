// Package site reads the file in which an admin describes the networks and the
// nodes of a cluster.
package site

import (
	"net"
	"net/netip"
	"slices"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/mirror"
)

// Site is a checked site file. Its paths are absolute. It is shared between
// goroutines, and the nodes of one block share slices and maps: change nothing.
type Site struct {
	Path         string
	StateDir     string
	Socket       string
	KitDir       string
	AdminGroup   string
	Admins       []string
	Mirrors      mirror.Set
	NTP          []string
	Mounts       []environments.Mount // on every node
	Secrets      []Secret
	Timeouts     Timeouts
	Attempts     int
	PowerOnRate  int   // nodes a second
	Quota        int64 // of each user's images; 0 for none
	Reservations Reservations
	Cleaning     Cleaning
	Remote       Remote
	Web          Web
	Schedulers   map[string]*Scheduler // by kind
	Networks     []*Network            // on which nodes boot, in the order written
	DataNetworks []*Network            // the others
	Nodes        []*Node               // in natural order
	Machines     []*Node               // which have only a name and a BMC

	byName map[string]*Node // in lower case
	byMAC  map[string]*Node // the address's bytes
	byIP   map[netip.Addr]*Node
}

// Node finds a node by name, in any case.
func (s *Site) Node(name string) (*Node, bool) {
	if n, ok := s.Any(name); ok && n.IP.IsValid() {
		return n, true
	}
	return nil, false
}

// Arches returns the architectures of nodes that are not x86-64.
func (s *Site) Arches() []arch.Arch {
	if slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.Arch == arch.Arm }) {
		return []arch.Arch{arch.Arm}
	}
	return nil
}

// NodeByMAC finds the node that has an interface with this address.
func (s *Site) NodeByMAC(mac net.HardwareAddr) (*Node, bool) {
	n, ok := s.byMAC[string(mac)]
	return n, ok
}

// ConsoleParams are the kernel parameters that put the node's messages on its screen and serial line.
// quiet saves the seconds that a serial line takes to print a boot; errors and panics still show.
func (n *Node) ConsoleParams() []string {
	return []string{"console=tty0", "console=" + n.Console, "quiet"}
}
