package sim

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/testenv/netns"
)

// Port is a machine's link to the site's switch. Each direction has its own rate.
type Port struct {
	space        netns.Space // the machine's network namespace
	outer, inner string      // the switch's end, and the machine's
}

func (s *Site) makeNetwork(name string) (err error) {
	// Without snooping, multicast reaches every port at once.
	s.bridge, s.iface = &netlink.Bridge{Name: name, MulticastSnooping: new(false)}, name
	if err := errors.Join(netlink.LinkAdd(s.bridge), netlink.LinkSetUp(s.bridge)); err != nil {
		return fmt.Errorf("make the site's network: %w", err)
	}
	if s.config.LinkRate == 0 {
		return bringUp(name, s.addr)
	}
	// Where the module is loaded, every frame would pass the firewall's hooks.
	_ = os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("0"), 0)
	here, err := netns.Here()
	if err != nil {
		return err
	}
	s.iface = name + "-eth"
	s.Port = &Port{here, name + "-server", s.iface}
	return s.plug(s.Port, s.addr)
}

// connect gives a node its address.
func (s *Site) connect(n *Node) (err error) {
	if s.config.LinkRate == 0 {
		return bringUp(s.iface, n.addr)
	}
	n.Port = &Port{outer: fmt.Sprintf("%s-%s", s.bridge.Attrs().Name, n.name), inner: "eth0"}
	if n.Port.space, err = netns.NewSpace(); err != nil {
		return err
	}
	return s.plug(n.Port, n.addr)
}

func (s *Site) plug(p *Port, addr netip.Addr) error {
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.MasterIndex, pair.PeerName, pair.PeerNamespace = p.outer, s.bridge.Attrs().Index, p.inner, netlink.NsFd(p.space.NsHandle)
	pair.MTU = s.config.MTU
	if err := netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("make the link %s: %w", p.outer, err)
	}
	return errors.Join(netlink.LinkSetUp(pair), p.space.Do(func() error {
		// A real interface cuts TCP's data into frames by itself. Here each piece costs the shared cores two timers.
		return errors.Join(bringUp(p.inner, addr), os.WriteFile("/proc/sys/net/ipv4/tcp_min_tso_segs", []byte("4"), 0))
	}), p.SetRate(s.config.LinkRate))
}

func bringUp(name string, ip netip.Addr) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	addr, _ := netlink.ParseAddr(ip.String() + "/24")
	return errors.Join(netlink.AddrAdd(link, addr), netlink.LinkSetUp(link))
}

// Start starts a command on the port's machine.
func (p *Port) Start(cmd *exec.Cmd) error {
	return p.space.Do(func() error {
		// The Go runtime naps for 20 µs at a time. With many machines on few cores, that is most of their timers.
		return errors.Join(unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(10*time.Millisecond), 0, 0, 0), cmd.Start())
	})
}

// SetRate shapes both directions to so many bits a second, with queues of 700 kB.
func (p *Port) SetRate(rate int64) error {
	shape := func(device string) error {
		burst := max(rate/8/150, 40_000) // under 7 ms, or four jumbo frames
		out, err := exec.Command("tc", "qdisc", "replace", "dev", device, "root", "tbf",
			"rate", fmt.Sprint(rate, "bit"), "burst", fmt.Sprint(burst), "limit", "700000").CombinedOutput()
		if err != nil {
			return fmt.Errorf("tc: %w: %s", err, out)
		}
		return nil
	}
	return errors.Join(shape(p.outer), p.space.Do(func() error { return shape(p.inner) }))
}

// Plug connects or pulls the cable. Without it the machine does not even refuse connections.
func (p *Port) Plug(in bool) error {
	link := &netlink.Device{Name: p.outer}
	if in {
		return netlink.LinkSetUp(link)
	}
	return netlink.LinkSetDown(link)
}

// Traffic returns how many bytes the machine has sent and received, headers included.
func (p *Port) Traffic() (sent, received int64, err error) {
	link, err := netlink.LinkByName(p.outer)
	if err != nil {
		return 0, 0, err
	}
	counts := link.Attrs().Statistics
	return int64(counts.RxBytes), int64(counts.TxBytes), nil
}

func (p *Port) close() error {
	if p == nil {
		return nil
	}
	return errors.Join(netlink.LinkDel(&netlink.Device{Name: p.outer}), p.space.Close())
}
