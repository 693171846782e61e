package sim

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing/fstest"
	"time"

	"github.com/deployer-hpc/deployer/internal/agent"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/ipmi"
	"github.com/deployer-hpc/deployer/pxe"
	"github.com/deployer-hpc/deployer/testenv/loop"
)

// Faults are the ways in which a node can be broken.
type Faults struct {
	WrongPassword bool
	Dead          bool // its BMC says on, but nothing starts
	LostBoots     int  // so many network boots go to the disk instead
	KexecHangs    bool
	SystemHangs   bool // however it is started
	NoJumboFrames bool
}

// Node is a simulated machine.
type Node struct {
	site *Site
	name string
	addr netip.Addr

	mu       sync.Mutex
	faults   Faults
	disks    []*loop.Device
	on       bool
	powerOns int
	halt     func()            // stops the agent, if it runs
	files    map[string]string // of the system, if it runs
}

func (n *Node) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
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
	d, err := loop.New(size, 512)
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

// On tells whether the node has power.
func (n *Node) On() (on bool) {
	n.locked(func() { on = n.on })
	return on
}

func (n *Node) cutPower() {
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

// grub has the sizes of the real files, since nothing boots them.
var grub = fstest.MapFS{
	"boot.img":    {Data: make([]byte, 512)},
	"core.img":    {Data: make([]byte, 200<<10)},
	"BOOTX64.EFI": {Data: make([]byte, 1<<20)},
}

// netboot asks the server what firmware would ask it, and starts the agent if that is the answer.
func (n *Node) netboot() bool {
	node, _ := n.site.site.Node(n.name)
	mac := node.MACs[0]
	booter := n.site.server.Load().Hub.Booter(node.Network)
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

func (n *Node) startAgent(cmdline []string) {
	params, err := agentapi.ParseCmdline(cmdline)
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	a := &agent.Agent{Params: params, Machine: machine{n, cancel}, GRUB: grub, Log: n.site.config.Log.With("node", n.name)}
	wg.Go(func() { _ = a.Run(ctx) })
	n.locked(func() {
		n.files = nil
		n.halt = func() {
			cancel()
			wg.Wait()
		}
	})
}

// machine is a node as its agent sees it.
type machine struct {
	node     *Node
	endAgent func()
}

func (m machine) Disks(context.Context) (names []string, _ error) {
	for _, d := range m.node.Disks() {
		names = append(names, d.Name)
	}
	return names, nil
}

func (machine) SetClock(time.Time) error             { return nil }
func (machine) Load(_, _ *os.File, _ []string) error { return nil }

func (m machine) Start() error {
	m.endAgent()
	if !m.node.broken().KexecHangs {
		m.node.startSystem()
	}
	return nil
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
		b.node.cutPower()
	}
	return err
}

func (b bmc) On(ctx context.Context) error {
	if power, err := b.Power(ctx); power != ipmi.Off {
		return err
	}
	return b.Cycle(ctx)
}

func (b bmc) Cycle(ctx context.Context) error { return b.Boot(ctx, ipmi.Disk) }

func (b bmc) Boot(ctx context.Context, device ipmi.Device) error {
	err := b.Off(ctx)
	if err == nil {
		b.node.powerOn(device)
	}
	return err
}
