package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/deployer-hpc/deployer/ipmi"
	"github.com/deployer-hpc/deployer/pxe"
	"github.com/deployer-hpc/deployer/testenv/loop"
)

// Faults are the ways in which a node can be broken.
type Faults struct {
	WrongPassword  bool
	Dead           bool // its BMC says on, but nothing starts
	LostBoots      int  // so many network boots go to the disk instead
	KexecHangs     bool
	SystemHangs    bool // however it is started
	NoJumboFrames  bool
	Panics         bool   // its system says so on the console, and hangs
	FailingCommand string // the start of one that fails in its system
}

// Node is a simulated machine.
type Node struct {
	panicked atomic.Bool // and its console has not shown that yet

	site *Site
	name string
	addr netip.Addr
	Port *Port // nil unless the site has a LinkRate

	mu          sync.Mutex
	faults      Faults
	disks       []*loop.Device
	on          bool
	clock       time.Time
	powerOns    int
	agentMemory int64
	halt        func()            // stops the agent, if it runs
	files       map[string]string // of the system, if it runs
}

func (n *Node) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// Addr returns the node's address.
func (n *Node) Addr() netip.Addr { return n.addr }

// AgentMemory returns the most resident memory that an agent process had on the node before it started a system.
func (n *Node) AgentMemory() (bytes int64) {
	n.locked(func() { bytes = n.agentMemory })
	return bytes
}

// Break replaces the node's faults.
func (n *Node) Break(f Faults) {
	n.locked(func() {
		if n.faults = f; f.Dead {
			n.files = nil
		}
	})
}

func (n *Node) broken() (f Faults) {
	n.locked(func() { f = n.faults })
	return f
}

// AddDisk gives the node one more blank disk.
func (n *Node) AddDisk(size int64) (*loop.Device, error) {
	return n.addDisk(loop.Dir, size)
}

// AddBadDisk gives the node a disk that fails once a megabyte has been written.
func (n *Node) AddBadDisk(size int64) error {
	dir, err := os.MkdirTemp(n.site.config.Dir, "")
	if err == nil {
		err = syscall.Mount("", dir, "tmpfs", 0, "size=1m")
	}
	if err != nil {
		return err
	}
	_, err = n.addDisk(dir, size)
	return errors.Join(err, syscall.Unmount(dir, syscall.MNT_DETACH))
}

func (n *Node) addDisk(dir string, size int64) (*loop.Device, error) {
	d, err := loop.NewIn(dir, size, 512)
	if err == nil {
		n.locked(func() { n.disks = append(n.disks, d) })
	}
	return d, err
}

// RemoveDisk takes out the node's first disk.
func (n *Node) RemoveDisk() (err error) {
	n.locked(func() { err, n.disks = n.disks[0].Close(), n.disks[1:] })
	return err
}

// Disks returns the node's disks.
func (n *Node) Disks() (disks []*loop.Device) {
	n.locked(func() { disks = slices.Clone(n.disks) })
	return disks
}

// PowerOns counts the node's starts through firmware.
func (n *Node) PowerOns() (count int) {
	n.locked(func() { count = n.powerOns })
	return count
}

// Clock returns the time that an agent last set.
func (n *Node) Clock() (set time.Time) {
	n.locked(func() { set = n.clock })
	return set
}

// On tells whether the node has power.
func (n *Node) On() (on bool) {
	n.locked(func() { on = n.on })
	return on
}

// CutPower stops the node at once.
func (n *Node) CutPower() {
	var halt func()
	n.locked(func() { halt, n.halt = n.halt, nil })
	if halt != nil {
		halt()
	}
	n.locked(func() { n.on, n.files = false, nil })
}

func (n *Node) powerOn(device ipmi.Device) {
	var f Faults
	n.locked(func() {
		n.on, f = true, n.faults
		n.powerOns++
		if device == ipmi.PXE && f.LostBoots > 0 {
			n.faults.LostBoots--
			device = ipmi.Disk
		}
	})
	if !f.Dead && (device != ipmi.PXE || !n.netboot()) {
		n.startSystem()
	}
}

// netboot asks the server what firmware would ask it, and starts the agent if that is the answer.
func (n *Node) netboot() bool {
	node, _ := n.site.site.Node(n.name)
	mac := node.MACs[0]
	n.site.opening.RLock()
	booter := n.site.server.Load().Hub.Booter(node.Network)
	n.site.opening.RUnlock()
	offer, _ := booter.Machine(mac)
	if offer.Boot == nil {
		return false
	}
	for _, stage := range []pxe.Stage{pxe.StageDHCP, pxe.StageScript, pxe.StageKernel, pxe.StageInitrd} {
		booter.Saw(pxe.Event{MAC: mac, Stage: stage})
	}
	n.startAgent(append(offer.Boot.Cmdline, "BOOTIF="+mac.String()))
	return true
}

// bmc is a node as the server switches it.
type bmc struct{ node *Node }

func (b bmc) Power(context.Context) (ipmi.State, error) {
	if b.node.broken().WrongPassword {
		return "", fmt.Errorf("BMC rejected user: %w", ipmi.ErrAuth)
	}
	if b.node.On() {
		return ipmi.On, nil
	}
	return ipmi.Off, nil
}

func (b bmc) Off(ctx context.Context) error {
	_, err := b.Power(ctx)
	if err == nil {
		b.node.CutPower()
	}
	return err
}

func (b bmc) On(ctx context.Context) error {
	if power, err := b.Power(ctx); power != ipmi.Off {
		return err
	}
	return b.Cycle(ctx)
}

func (b bmc) Watts(context.Context) (float64, error) {
	if b.node.On() {
		return 180.5, nil
	}
	return 9, nil
}

// Console echoes, and shows a panic once the node has had one.
func (b bmc) Console(ctx context.Context, keys <-chan []byte, out io.Writer) error {
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case typed := <-keys:
			_, _ = out.Write(typed)
		case <-tick:
			if b.node.panicked.Swap(false) {
				_, _ = io.WriteString(out, "\x1b[0m[ 1.0] no disk\r\n[ 1.1] Kernel panic - not syncing: VFS\r\n[ 1.2] Call Trace:\r\n")
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (b bmc) Cycle(ctx context.Context) error { return b.Boot(ctx, ipmi.Disk) }

func (b bmc) Boot(ctx context.Context, device ipmi.Device) error {
	err := b.Off(ctx)
	if err == nil {
		b.node.powerOn(device)
	}
	return err
}
