// Package doctor checks what a server needs of its machine, its networks and its BMCs. It switches nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/ipmi"
	"github.com/deployer-hpc/deployer/pxe"
)

// Finding is the outcome of one check. A Problem says how to fix it.
type Finding struct {
	Subject string `json:"subject"`
	Problem string `json:"problem,omitempty"`
}

// Examine reports each finding as it is made.
func Examine(ctx context.Context, s *site.Site, report func(Finding)) {
	note := func(subject string, err error) {
		if f := (Finding{Subject: subject}); err == nil {
			report(f)
		} else {
			report(Finding{subject, err.Error()})
		}
	}
	note("tools", checkTools())
	note("boot kit", bootkit.Check(s.KitDir, s.Arches()...))
	note("space", checkSpace(s.StateDir))
	note("limits", checkLimits(len(s.Nodes)))
	conn, down := net.Dial("unix", s.Socket)
	if down == nil {
		defer conn.Close()
	}
	for _, n := range s.Networks {
		own, err := n.ServerAddr()
		switch {
		case err != nil:
		case n.Through != nil:
			err = checkRoute(n)
		default:
			if err = checkOtherServers(ctx, s, n, own); down != nil { // or else the server has the ports
				err = errors.Join(checkPorts(n, own), err)
			}
		}
		note(fmt.Sprintf("network %q", n.Name), err)
	}
	checkBMCs(ctx, s, note)
}

func checkTools() error {
	_, err := exec.LookPath("ssh")
	if err != nil {
		err = errors.New("ssh is not installed; install the openssh-client package")
	}
	return errors.Join(apt.CheckTools(), err)
}

// checkLimits looks at the kernel's defaults, which suit some hundreds of nodes.
func checkLimits(nodes int) (err error) {
	for name, need := range map[string]int{"net.ipv4.neigh.default.gc_thresh3": 3 * nodes, "net.core.rmem_max": min(1024*nodes, 4<<20)} {
		var have int
		text, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
		if _, unknown := fmt.Sscan(string(text), &have); unknown == nil && have < need {
			err = errors.Join(err, fmt.Errorf("%s is %d; for %d nodes, set it to %d or more with sysctl", name, have, nodes, need))
		}
	}
	return err
}

func checkSpace(dir string) error {
	const wanted = 5 << 30 // a few images
	var fs unix.Statfs_t
	for unix.Statfs(dir, &fs) != nil && dir != "/" {
		dir = filepath.Dir(dir)
	}
	if free := fs.Bavail * uint64(fs.Bsize); free < wanted {
		return fmt.Errorf("%s has only %s free; make room, or change state_dir", dir, humanize.IBytes(free))
	}
	return nil
}

func checkRoute(n *site.Network) error {
	conn, err := net.Dial("udp4", netip.AddrPortFrom(n.Gateway, dhcpv4.ServerPort).String()) // which sends nothing
	if err != nil {
		return fmt.Errorf("this machine has no route to %s; add one through its router", n.Subnet)
	}
	return conn.Close()
}

func checkPorts(n *site.Network, own netip.Addr) error {
	agents, err := net.Listen("tcp", netip.AddrPortFrom(own, uint16(n.AgentPort)).String())
	if err != nil {
		return fmt.Errorf("%w; stop the program that has the port, or change agent_port", err)
	}
	defer agents.Close()
	return pxe.Probe(pxe.Config{Interface: n.Interface, Addr: own, Subnet: n.Subnet, HTTPPort: n.BootPort, Proxy: n.Proxy})
}

func checkOtherServers(ctx context.Context, s *site.Site, n *site.Network, own netip.Addr) error {
	i := slices.IndexFunc(s.Nodes, func(node *site.Node) bool { return node.Network == n })
	if i < 0 {
		return nil
	}
	switch other, err := OtherDHCP(ctx, n.Interface, s.Nodes[i].MACs[0], own); {
	case err != nil:
		return err
	case other != nil && !n.Proxy:
		return fmt.Errorf(`the DHCP server %s answers %s too; make it ignore the nodes, or set dhcp = "proxy"`, other, s.Nodes[i].Name)
	case other == nil && n.Proxy:
		return fmt.Errorf(`no DHCP server gives %s an address; have one do so, or remove dhcp = "proxy"`, s.Nodes[i].Name)
	}
	return nil
}

// OtherDHCP asks for an address as a machine would, and takes none. It returns a server that offers one, unless that is own.
func OtherDHCP(ctx context.Context, iface string, mac net.HardwareAddr, own netip.Addr) (net.IP, error) {
	client, err := nclient4.New(iface, nclient4.WithHWAddr(mac), nclient4.WithRetry(1), nclient4.WithTimeout(4*time.Second))
	if err != nil {
		return nil, fmt.Errorf("cannot look for other DHCP servers: %w; run this as root", err)
	}
	defer client.Close()
	discover, err := dhcpv4.NewDiscovery(mac, dhcpv4.WithBroadcast(true))
	if err != nil {
		return nil, err
	}
	if offer, _ := client.SendAndRead(ctx, nclient4.DefaultServers, discover, func(p *dhcpv4.DHCPv4) bool {
		return !p.YourIPAddr.IsUnspecified() && !p.ServerIdentifier().Equal(own.AsSlice())
	}); offer != nil {
		return offer.ServerIdentifier(), nil
	}
	return nil, ctx.Err()
}

func checkBMCs(ctx context.Context, s *site.Site, note func(string, error)) {
	var g errgroup.Group
	g.SetLimit(256)
	all := slices.Concat(s.Nodes, s.Machines)
	errs := make([]error, len(all))
	for i, n := range all {
		g.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
			defer cancel()
			if _, errs[i] = s.BMCOf(n).Power(ctx); errors.Is(errs[i], ipmi.ErrAuth) {
				errs[i] = fmt.Errorf("%w; check password_file at %s", errs[i], n.BMC.Where)
			}
			return nil
		})
	}
	_ = g.Wait()
	var sound []string
	for i, n := range all {
		if errs[i] == nil {
			sound = append(sound, n.Name)
		} else {
			note("BMC of "+n.Name, errs[i])
		}
	}
	if len(sound) > 0 {
		note("BMC of "+nodeset.Fold(sound), nil)
	}
}
