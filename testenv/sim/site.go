// Package sim runs the real server with simulated nodes, for faults and for
// benchmarks. A node is the real agent on a loop device; its BMC, its firmware
// and the booting of its system are pretended. Use it inside package netns.
package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/server"
	"github.com/deployer-hpc/deployer/internal/site"
)

// Config describes a simulated site.
type Config struct {
	Dir       string
	Nodes     int    // named node-1 and so on
	DiskSize  int64  // of each node's one disk
	SiteLines string // added to the site file
	Converter []string
	// LinkRate, in bits a second, makes each agent a process behind a Port of that
	// rate, and puts the server behind one too. The program must call Helper.
	LinkRate int64
	MTU      int  // of those links; 1500 by default
	FullKit  bool // the boot kit has the size of the real one
	Log      *slog.Logger
}

// Site is a server and its nodes.
type Site struct {
	Client *client.Client
	Socket string
	Nodes  []*Node
	Port   *Port // the server's; nil without a LinkRate

	config  Config
	bridge  netlink.Link
	iface   string // the server's
	addr    netip.Addr
	site    *site.Site
	server  atomic.Pointer[server.Server]
	opening sync.RWMutex // a server switches nodes on before it is stored above
	stop    func() error
}

// sites gives each Site of a process a network of its own.
var sites atomic.Int32

// Start returns a running site whose nodes are off and blank.
func Start(c Config) (_ *Site, err error) {
	number := sites.Add(1)
	s := &Site{config: c, Socket: filepath.Join(c.Dir, "sock"), addr: netip.AddrFrom4([4]byte{198, 18, byte(number), 1})}
	s.Client = client.New(s.Socket)
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if err := errors.Join(s.makeNetwork(fmt.Sprint("sim", number)), s.writeKit()); err != nil {
		return nil, err
	}
	if err := s.Configure("", c.SiteLines); err != nil {
		return nil, err
	}
	for _, n := range s.site.Nodes {
		if !strings.HasPrefix(n.Name, "node-") { // it is from SiteLines, and is dead
			continue
		}
		node := &Node{site: s, name: n.Name, addr: n.IP}
		s.Nodes = append(s.Nodes, node)
		if err := s.connect(node); err != nil {
			return nil, err
		}
		if _, err := node.AddDisk(c.DiskSize); err != nil {
			return nil, err
		}
	}
	return s, s.StartServer()
}

// Configure writes the site file, which the next StartServer uses.
func (s *Site) Configure(nodeLines, siteLines string) (err error) {
	macs := ""
	for i := range s.config.Nodes {
		macs += fmt.Sprintf(`"02:00:00:00:00:%02x",`, i+1)
	}
	text := fmt.Sprintf(`state_dir = "state"
socket = "sock"
kit_dir = "."
remote { address = "%s:8644" }
network "sim" {
  interface = %q
  subnet    = "%s"
}
nodes "node-[1-%d]" {
  macs     = [%s]
  first_ip = "%s"
  bmc {
    first_ip      = "127.0.1.1"
    username      = "admin"
    password_file = "password"
  }
%s
}
%s
`, s.addr, s.iface, netip.PrefixFrom(s.addr, 24).Masked(), s.config.Nodes, macs, s.addr.Next(), nodeLines, siteLines)
	for name, content := range map[string]string{"site.hcl": text, "password": "unused"} {
		if err := os.WriteFile(filepath.Join(s.config.Dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	s.site, err = site.Load(filepath.Join(s.config.Dir, "site.hcl"))
	return err
}

// StartServer starts the server on the state that it left.
func (s *Site) StartServer() error {
	s.opening.Lock()
	defer s.opening.Unlock()
	options := server.Options{
		Site: s.site, Log: s.config.Log, Converter: s.config.Converter, Systems: systems{s},
		BMC: func(n *site.Node) deploy.BMC {
			if i := slices.IndexFunc(s.Nodes, func(known *Node) bool { return known.name == n.Name }); i >= 0 {
				return bmc{s.Nodes[i]}
			}
			return bmc{&Node{faults: Faults{Dead: true}}}
		},
	}
	srv, err := server.Open(options)
	// A child that another goroutine has forked holds the last server's ports until it execs.
	for tries := 0; tries < 20 && errors.Is(err, syscall.EADDRINUSE); tries++ {
		time.Sleep(50 * time.Millisecond)
		srv, err = server.Open(options)
	}
	if err != nil {
		return err
	}
	s.server.Store(srv)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- srv.Serve(ctx) }()
	s.stop = func() error {
		cancel()
		return <-result
	}
	return nil
}

// StopServer stops the server, and leaves the nodes as they are.
func (s *Site) StopServer() error {
	stop := s.stop
	if s.stop = nil; stop == nil {
		return nil
	}
	return stop()
}

// Addr returns the server's address.
func (s *Site) Addr() netip.Addr { return s.addr }

// Server returns the server that was last started.
func (s *Site) Server() *server.Server { return s.server.Load() }

// Login returns a token of a user, who needs no account.
func (s *Site) Login(ctx context.Context, user string) (string, error) {
	t, err := s.Client.CreateToken(ctx, api.TokenRequest{User: user})
	return t.Login, err
}

// Close ends the server and the nodes.
func (s *Site) Close() error {
	errs := []error{s.StopServer()}
	for _, n := range s.Nodes {
		n.CutPower()
		errs = append(errs, n.Port.close())
		for _, d := range n.Disks() {
			errs = append(errs, d.Close())
		}
	}
	return errors.Join(append(errs, s.Port.close(), netlink.LinkDel(s.bridge))...)
}

func (s *Site) nodeAt(addr netip.Addr) *Node { return s.Nodes[addr.As4()[3]-2] }
