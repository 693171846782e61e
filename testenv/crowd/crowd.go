// Package crowd is thousands of nodes in one process, for a real server in another. They speak IPMI, DHCP,
// TFTP, HTTP, the agent's protocol and SSH, but have no disks, and only pretend to pass things to each other.
// Use it inside package netns.
package crowd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

// ServerInterface is the server's end of the link.
const ServerInterface = "server0"

const (
	nodesInterface = "nodes0"
	password       = "crowd"
)

var (
	serverAddr = netip.MustParseAddr("198.18.0.1")
	firstNode  = netip.MustParseAddr("198.18.64.1")
	firstBMC   = netip.MustParseAddr("198.19.0.1")
)

// Config describes a crowd.
type Config struct {
	Dir       string // for the site file and the boot kit
	Nodes     int    // up to 16,000
	SiteLines string
	// Firmware, if set, is called at each network boot, and says whether to go on with it.
	Firmware func(context.Context) bool
	// Writing, if set, keeps a node writing until it returns.
	Writing func(context.Context)
}

// Crowd is the nodes and their network.
type Crowd struct {
	Config
	Server netns.Space
	Nodes  []*Node

	byAddr  map[netip.Addr]*Node // the BMCs' too
	dhcp    *net.UDPConn
	ctx     context.Context
	stop    func()
	closers []func() error
	wg      sync.WaitGroup
}

// Start returns a crowd whose nodes are off.
func Start(config Config) (_ *Crowd, err error) {
	c := &Crowd{Config: config, byAddr: map[netip.Addr]*Node{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	for i, addr, bmc := 1, firstNode, firstBMC; i <= config.Nodes; i, addr, bmc = i+1, addr.Next(), bmc.Next() {
		n := newNode(c, addr, bmc)
		c.Nodes, c.byAddr[addr], c.byAddr[bmc] = append(c.Nodes, n), n, n
	}
	for _, step := range []func() error{c.writeSite, c.connect, c.listenDHCP, c.listenIPMI, c.listenSSH} {
		if err := step(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// connect puts all the nodes behind one address, since the kernel's table of neighbours is the whole machine's.
func (c *Crowd) connect() (err error) {
	if c.Server, err = netns.NewSpace(); err != nil {
		return err
	}
	ip := func(commands ...string) error {
		cmd := exec.Command("ip", "-batch", "-")
		cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("ip: %w: %s", err, out)
		}
		return nil
	}
	c.closers = append(c.closers, func() error { return errors.Join(ip("link del "+nodesInterface), c.Server.Close()) })
	if err := ip(fmt.Sprintf("link add %s type veth peer %s netns /proc/%d/fd/%d", nodesInterface, ServerInterface, os.Getpid(), c.Server.NsHandle),
		"addr add 198.18.0.2/16 dev "+nodesInterface, "link set up "+nodesInterface,
		"route replace local 198.18.64.0/18 dev lo", "route replace local 198.19.0.0/18 dev lo"); err != nil {
		return err
	}
	return c.Server.Do(func() error {
		return ip("link set up lo", "addr add 198.18.0.1/16 dev "+ServerInterface, "link set up "+ServerInterface,
			"route add 198.18.64.0/18 via 198.18.0.2", "route add 198.19.0.0/18 via 198.18.0.2")
	})
}

// SiteFile is for `deployer serve`, and Socket is where that listens.
func (c *Crowd) SiteFile() string { return filepath.Join(c.Dir, "site.hcl") }

// Socket is the API's.
func (c *Crowd) Socket() string { return filepath.Join(c.Dir, "sock") }

// LoaderSize is that of every file of the boot kit: about iPXE's for BIOS.
const LoaderSize = 74_000

func (c *Crowd) writeSite() error {
	var macs strings.Builder
	for _, n := range c.Nodes {
		fmt.Fprintf(&macs, "%q,\n", n.MAC)
	}
	site := fmt.Sprintf(`state_dir = "state"
socket = "sock"
kit_dir = "."
%s
network "crowd" {
  interface = %q
  subnet    = "198.18.0.0/16"
}
nodes "node-[1-%d]" {
  macs     = [%s]
  first_ip = "%s"
  bmc {
    first_ip      = "%s"
    username      = "admin"
    password_file = "password"
  }
}
`, c.SiteLines, ServerInterface, len(c.Nodes), &macs, firstNode, firstBMC)
	errs := []error{os.WriteFile(c.SiteFile(), []byte(site), 0o600), os.WriteFile(filepath.Join(c.Dir, "password"), []byte(password), 0o600)}
	for _, name := range []string{bootkit.BIOSiPXE, bootkit.UEFIiPXE, bootkit.Shim, bootkit.NetGRUB, bootkit.Kernel, bootkit.Initrd, bootkit.ID, bootkit.Versions} {
		errs = append(errs, os.WriteFile(filepath.Join(c.Dir, name), make([]byte, LoaderSize), 0o644))
	}
	return errors.Join(errs...)
}

// Close switches everything off.
func (c *Crowd) Close() (err error) {
	c.stop()
	for _, closer := range c.closers {
		err = errors.Join(err, closer())
	}
	c.wg.Wait()
	return err
}
