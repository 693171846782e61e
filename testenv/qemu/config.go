// Package qemu runs the lab: QEMU nodes, each behind its own ipmi_sim, and an
// ordinary `deployer serve` that knows them only by its site file.
//
// One supervisor process is PID 1 of the lab's network, PID and mount
// namespaces. When it ends, the kernel removes everything else.
package qemu

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// Config describes a lab.
type Config struct {
	Dir      string // holds disks, logs, the site file and the server's state
	Deployer string // the binary, whose `lab helper ARGS...` must call Helper
	KitDir   string
	Nodes    []Node
	// FirmwareDelay is added to every start of a node, as a server's self-test would be.
	FirmwareDelay time.Duration
	// ServerOnly keeps the nodes from feeding each other, which gains nothing where they share the server's cores.
	ServerOnly bool
	OtherDHCP  OtherDHCP // needs dnsmasq
	// Detach lets the lab outlive the caller. Otherwise it dies with it, even on kill -9.
	Detach    bool
	Admins    []string
	ExtraSite string // appended to the site file
}

// Node describes one machine. It starts powered off, with blank disks.
type Node struct {
	Name      string
	Firmware  Firmware // default BIOS
	MemoryMiB int      // default 1024
	CPUs      int      // default 1
	Disks     []Disk   // default one
	NIC       string   // a QEMU device; default virtio-net-pci
	// MoreNICs are further ports on the same switch, with the addresses that MAC gives.
	MoreNICs      int
	BootsFromLast bool // the other ports come before the one that boots
	// With UEFI: whether it boots by HTTP, and whether it runs only what Microsoft's keys vouch for.
	HTTPBoot, SecureBoot bool
	Redfish              bool // the site switches it through that
	Arm                  bool // needs UEFI, and a boot kit for it
	DeadClock            bool // it starts in 1970
	// Dead makes a machine that never starts, though its BMC reports it on.
	Dead bool
	// WrongPassword puts a wrong BMC password in the site file.
	WrongPassword bool
	Site          string // more lines for its nodes block
}

// Disk describes a sparse raw disk.
type Disk struct {
	Size   int64  // bytes; default 8 GiB
	Serial string // default labN-diskI
	Bus    Bus    // default Virtio
	// Slow, if set, limits writing to so many bytes a second, and takes away discard and write-zeroes. Virtio only.
	Slow       int64
	SectorSize int // 512, the default, or 4096
}

// Firmware is the way a node boots.
type Firmware string

// The firmwares: SeaBIOS with iPXE in the NIC's ROM, and OVMF with its own PXE.
const (
	BIOS Firmware = "bios"
	UEFI Firmware = "uefi"
)

// Bus is how a disk is attached.
type Bus string

// The buses.
const (
	Virtio Bus = "virtio"
	SATA   Bus = "sata"
	NVMe   Bus = "nvme"
	SCSI   Bus = "scsi"
)

// DefaultNodes returns node-1 to node-n: the first half BIOS, the rest UEFI.
func DefaultNodes(n int) []Node {
	var nodes []Node
	for i := range n {
		node := Node{Name: fmt.Sprintf("node-%d", i+1), Firmware: UEFI}
		if i < (n+1)/2 {
			node.Firmware = BIOS
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// The lab's network is TEST-NET-1 (RFC 5737).
const (
	bridgeName = "lab0"
	subnet     = "192.0.2.0/24"
	firstHost  = 11
	maxNodes   = 255 - firstHost
	mtu        = 9000
)

// ServerAddr is the server's address on that network.
var ServerAddr = netip.MustParsePrefix("192.0.2.1/24")

func (c Config) nodeAddr(i int) netip.Addr {
	if c.OtherDHCP == Relay {
		return netip.AddrFrom4([4]byte{198, 51, 100, byte(firstHost + i)})
	}
	return netip.AddrFrom4([4]byte{192, 0, 2, byte(firstHost + i)})
}

// MAC returns the address of a node's port, both counted from 0.
func MAC(node, port int) net.HardwareAddr {
	return net.HardwareAddr{0x52, 0x54, 0, byte(port), 0, byte(1 + node)}
}

func nodeMAC(i int) net.HardwareAddr { return MAC(i, 0) }
func tapName(node, port int) string  { return fmt.Sprintf("tap%d-%d", 1+node, port) }

func bmcAddr(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, byte(1 + i)}), 623)
}

// Names and serials go into paths, QEMU's options and ipmi_sim's shell command.
var plainWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// resolved returns c checked, with absolute paths and the defaults filled in.
func (c Config) resolved() (Config, error) {
	if c.Dir == "" || c.Deployer == "" || c.KitDir == "" {
		return c, errors.New("a lab needs a directory, the deployer binary and a boot kit")
	}
	for _, path := range []*string{&c.Dir, &c.Deployer, &c.KitDir} {
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return c, err
		}
	}
	const maxSocketPath = 107 // sun_path, less its NUL
	if socket := dir(c.Dir).serverSocket(); len(socket) > maxSocketPath {
		return c, fmt.Errorf("%s is %d bytes too long for a Unix socket; use a shorter directory", socket, len(socket)-maxSocketPath)
	}
	if len(c.Nodes) == 0 || len(c.Nodes) > maxNodes {
		return c, fmt.Errorf("a lab has 1 to %d nodes, not %d", maxNodes, len(c.Nodes))
	}
	c.Nodes = slices.Clone(c.Nodes)
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if c.index(n.Name) != i {
			return c, fmt.Errorf("two lab nodes are named %q", n.Name)
		}
		if err := n.resolve(i); err != nil {
			return c, fmt.Errorf("lab node %q: %w", n.Name, err)
		}
	}
	return c, nil
}

// index returns the position of the named node, or -1.
func (c Config) index(name string) int {
	return slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name })
}

func (n *Node) resolve(index int) error {
	n.Firmware = cmp.Or(n.Firmware, BIOS)
	n.MemoryMiB = cmp.Or(n.MemoryMiB, 1024)
	n.CPUs = cmp.Or(n.CPUs, 1)
	n.NIC = cmp.Or(n.NIC, defaultNIC)
	switch {
	case !plainWord.MatchString(n.Name):
		return errors.New(`a name has only letters, digits, ".", "_" and "-"`)
	case n.Firmware != BIOS && n.Firmware != UEFI:
		return fmt.Errorf("firmware is %q or %q, not %q", BIOS, UEFI, n.Firmware)
	case n.MemoryMiB < 0 || n.CPUs < 0:
		return errors.New("memory and CPUs cannot be negative")
	case !plainWord.MatchString(n.NIC):
		return fmt.Errorf("%q is not the name of a QEMU device; try e1000", n.NIC)
	}
	if n.Disks = slices.Clone(n.Disks); len(n.Disks) == 0 {
		n.Disks = []Disk{{}}
	}
	sata := 0
	for i := range n.Disks {
		d := &n.Disks[i]
		if d.Bus == SATA {
			if sata++; sata > sataPorts {
				return fmt.Errorf("there are only %d SATA ports; put disk %d on another bus", sataPorts, i)
			}
		}
		d.Size = cmp.Or(d.Size, 8<<30)
		d.Serial = cmp.Or(d.Serial, fmt.Sprintf("lab%d-disk%d", index+1, i))
		d.Bus = cmp.Or(d.Bus, Virtio)
		d.SectorSize = cmp.Or(d.SectorSize, 512)
		if err := d.check(); err != nil {
			return fmt.Errorf("disk %d: %w", i, err)
		}
	}
	return nil
}

func (d Disk) check() error {
	switch {
	case d.Bus != Virtio && d.Bus != SATA && d.Bus != NVMe && d.Bus != SCSI:
		return fmt.Errorf("the bus is %q, %q, %q or %q, not %q", Virtio, SATA, NVMe, SCSI, d.Bus)
	case d.SectorSize != 512 && (d.SectorSize != 4096 || d.Bus == SATA):
		return fmt.Errorf("sectors have 512 bytes, or 4096 on virtio and NVMe, not %d on %s", d.SectorSize, d.Bus)
	case d.Size < 0 || d.Size%int64(d.SectorSize) != 0:
		return fmt.Errorf("%d bytes is not a whole number of sectors", d.Size)
	case !plainWord.MatchString(d.Serial) || len(d.Serial) > 20:
		return fmt.Errorf(`serial %q must be at most 20 letters, digits, ".", "_" and "-"`, d.Serial)
	}
	return nil
}
