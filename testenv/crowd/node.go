package crowd

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/crypto/ssh"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/swarm"
	"github.com/deployer-hpc/deployer/internal/uplink"
	"github.com/deployer-hpc/deployer/pxe/pxetest"
)

// Node is one machine.
type Node struct {
	Addr netip.Addr
	MAC  net.HardwareAddr

	crowd  *Crowd
	bmc    netip.Addr
	toBMC  chan packet
	leases chan *dhcpv4.DHCPv4
	system atomic.Pointer[system] // if it is up

	mu  sync.Mutex
	off func()
}

func newNode(c *Crowd, addr, bmc netip.Addr) *Node {
	return &Node{Addr: addr, MAC: append([]byte{2, 0}, addr.AsSlice()...), crowd: c, bmc: bmc,
		toBMC: make(chan packet, 16), leases: make(chan *dhcpv4.DHCPv4, 4), off: func() {}}
}

// power always boots from the network.
func (n *Node) power(on bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.off()
	if n.system.Store(nil); on {
		var ctx context.Context
		ctx, n.off = context.WithCancel(n.crowd.ctx)
		n.crowd.wg.Go(func() {
			if err := n.boot(ctx, n.off); err != nil && ctx.Err() == nil {
				slog.Warn("a node gave up", "node", n.Addr, "error", err)
			}
		})
	}
}

func (n *Node) boot(ctx context.Context, halt func()) error {
	if n.crowd.Firmware != nil && !n.crowd.Firmware(ctx) {
		return nil
	}
	if err := n.ROM(ctx); err != nil {
		return err
	}
	script, err := n.lease(ctx, pxetest.AsIPXE...)
	if err != nil {
		return err
	}
	cmdline, err := pxetest.Load(ctx, n.Addr.AsSlice(), script)
	if err != nil {
		return err
	}
	params, err := agentapi.ParseCmdline(cmdline)
	if err != nil {
		return err
	}
	// One connection a node, so that 10,000 need no more descriptors than a process usually gets.
	server, _, err := uplink.Enrol(ctx, params, func(config *tls.Config) http.RoundTripper {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: n.Addr.AsSlice()}}
		return &http.Transport{TLSClientConfig: config, DialContext: dialer.DialContext, MaxConnsPerHost: 1}
	}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	_ = server.Serve(ctx, &agent{Node: n, server: server, halt: halt}) // until it is disowned
	return nil
}

type agent struct {
	*Node
	server  *uplink.Client
	halt    func()
	written *system
}

func (a *agent) Kexec() {
	a.system.Store(a.written)
	a.halt()
}

func (a *agent) Work(ctx context.Context, task *agentapi.Task, p *uplink.Progress) (report agentapi.Report, _ error) {
	switch {
	case task.Inspect != nil:
		report.Hardware = &agentapi.Hardware{
			BootMAC: a.MAC.String(), MACs: []string{a.MAC.String()}, Revision: agentapi.Revision, Arch: "x86-64-v3", CPUModel: "Simulated", Cores: 64, Memory: 256 << 30,
			Disks: []agentapi.Disk{{Name: "nvme0n1", Size: 1 << 40, Model: "Simulated", Serial: a.Addr.String(), Path: "pci-0000:01:00.0-nvme-1"}},
		}
	case task.Erase != nil:
		p.Method.Store(new("pretence"))
	case task.Install != nil:
		key, _, err := pki.NewKey()
		if err != nil {
			return report, err
		}
		signer, _ := ssh.NewSignerFromKey(key)
		a.written, report.HostKey = &system{task.Install.System, signer}, pki.AuthorizedKey(key)
		return report, a.write(ctx, task, p)
	}
	return report, nil
}

// write takes the chunks that the server has given no other node.
func (a *agent) write(ctx context.Context, task *agentapi.Task, p *uplink.Progress) error {
	manifest, err := uplink.Get[struct{ Chunks []struct{} }](ctx, a.server, agentapi.PathManifest+"?task="+task.ID)
	if err != nil {
		return err
	}
	tracker := a.server.Tracker(task.ID)
	if _, err := tracker.Hello(ctx, swarm.Hello{Port: 1}); err != nil {
		return err
	}
	want := swarm.Want{Chunks: make([]byte, (len(manifest.Chunks)+63)/64*8), Limit: 1 << 20}
	for i := range manifest.Chunks {
		want.Chunks[i/8] |= 1 << (i % 8)
	}
	for more := true; more; {
		resp, err := tracker.Want(ctx, want)
		if err != nil {
			return err
		}
		size, _ := io.Copy(io.Discard, resp.Body)
		if _ = resp.Body.Close(); size > 0 {
			want.Chunks = nil
		}
		more = size > 0 || resp.StatusCode != http.StatusOK
	}
	if a.crowd.Writing == nil {
		return nil
	}
	written := make(chan struct{})
	go func() {
		a.crowd.Writing(ctx)
		close(written)
	}()
	for {
		select {
		case <-written:
			return nil
		case <-time.After(10 * time.Second):
			p.Bytes.Add(1)
		}
	}
}
