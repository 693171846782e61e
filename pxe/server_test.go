package pxe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/mdlayher/ndp"
	"github.com/mdlayher/packet"
	"github.com/pin/tftp/v3"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/pxe/pxetest"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

func TestMain(m *testing.M) { netns.Main(m) }

const patience = 30 * time.Second

var (
	idleMAC    = net.HardwareAddr{0x52, 0x54, 0, 0xaa, 0xbb, 2}
	idle       = Machine{Name: "node-2", Addr: netip.MustParseAddr("192.0.2.12")}
	unknownMAC = net.HardwareAddr{0x52, 0x54, 0, 0xaa, 0xbb, 3}

	files = fstest.MapFS{
		fileBIOS:   {Data: bytes.Repeat([]byte("bios"), 1000)},
		fileUEFI:   {Data: bytes.Repeat([]byte("uefi"), 1000)},
		fileKernel: {Data: []byte("k")},
		fileInitrd: {Data: make([]byte, 32<<20)}, // more than socket buffers hold
	}
)

// rig is a server on one end of a cable, "srv", whose other end is "cli".
type rig struct {
	*Server
	stop func()
	log  bytes.Buffer // read it after stop

	mu     sync.Mutex
	events []string
}

func (*rig) Machine(hw net.HardwareAddr) (Machine, bool) {
	m, ok := map[string]Machine{mac.String(): node, idleMAC.String(): idle}[hw.String()]
	return m, ok
}

func (*rig) Knock(net.HardwareAddr, Firmware, bool) {}

func (r *rig) Saw(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, fmt.Sprintf("%d %s%s", e.MAC[5], e.Stage, e.Firmware))
}

func (r *rig) wantEvents(t *testing.T, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Compact(r.events); !slices.Equal(got, want) {
		t.Errorf("saw %q, want %q", got, want)
	}
}

func cable(t *testing.T, a, b string, mtu int) {
	t.Helper()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = a, mtu
	veth := netlink.NewVeth(attrs)
	veth.PeerName = b
	must(t, netlink.LinkAdd(veth))
	t.Cleanup(func() { must(t, netlink.LinkDel(veth)) })
	must(t, errors.Join(netlink.LinkSetUp(link(t, a)), netlink.LinkSetUp(link(t, b))))
}

func link(t *testing.T, name string) netlink.Link {
	t.Helper()
	l, err := netlink.LinkByName(name)
	must(t, err)
	return l
}

func addAddr(t *testing.T, iface, ip string) {
	t.Helper()
	must(t, netlink.AddrAdd(link(t, iface), &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(ip), Mask: net.CIDRMask(24, 32)}}))
}

func start(t *testing.T, mtu int) *rig {
	t.Helper()
	cable(t, "srv", "cli", mtu)
	addAddr(t, "srv", "192.0.2.200") // the kernel's choice of source, and not the server's address
	addAddr(t, "srv", network.Addr.String())
	r := &rig{}
	cfg := network
	cfg.Interface, cfg.Files, cfg.Booter, cfg.Log = "srv", files, r, slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	r.Server, err = Listen(cfg)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.Serve(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(r.stop)
	return r
}

func TestBoot(t *testing.T) {
	r := start(t, 9000)
	cmdline, err := pxetest.Boot(t.Context(), "cli", mac)
	must(t, err)
	if want := []string{"token=secret", "quiet", "initrd=initrd", "BOOTIF=01-52-54-00-aa-bb-01"}; !slices.Equal(cmdline, want) {
		t.Errorf("got %q, want %q", cmdline, want)
	}
	if _, err := pxetest.Boot(t.Context(), "cli", idleMAC); !errors.Is(err, pxetest.ErrNoBootFile) {
		t.Errorf("a machine with nothing to boot: %v", err)
	}
	r.wantEvents(t, "1 dhcpbios", "1 script", "1 kernel", "1 initrd")
}

func TestDHCPIgnoresStrangers(t *testing.T) {
	r := start(t, 1500)
	cable(t, "other", "othercli", 1500)
	for iface, hw := range map[string]net.HardwareAddr{"cli": unknownMAC, "othercli": mac} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if _, err := pxetest.Boot(ctx, iface, hw); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s on %s: got %v, want silence", hw, iface, err)
		}
		cancel()
	}
	r.wantEvents(t)
}

func socket(t *testing.T, addr string) *net.UDPConn {
	t.Helper()
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(addr)))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// receive returns the next packet, which must be from the server's own address.
func receive(t *testing.T, conn *net.UDPConn) ([]byte, netip.AddrPort) {
	t.Helper()
	buf := make([]byte, 10000)
	n, from, err := conn.ReadFromUDPAddrPort(buf)
	must(t, err)
	if from.Addr() != network.Addr {
		t.Errorf("the reply came from %s", from)
	}
	return buf[:n], from
}

func send(t *testing.T, conn *net.UDPConn, to netip.AddrPort, data string) {
	t.Helper()
	_, err := conn.WriteToUDPAddrPort([]byte(data), to)
	must(t, err)
}

func TestDHCPAnswersFromItsOwnAddressAfterGarbage(t *testing.T) {
	start(t, 1500)
	conn, server := socket(t, "0.0.0.0:68"), netip.AddrPortFrom(network.Addr, 67)
	discover, err := dhcpv4.NewDiscovery(mac)
	must(t, err)
	send(t, conn, server, "\x01\x01\x06")
	send(t, conn, server, string(discover.ToBytes()))
	data, _ := receive(t, conn)
	if offer, err := dhcpv4.FromBytes(data); err != nil || offer.TransactionID != discover.TransactionID {
		t.Errorf("got %v, %v", offer, err)
	}
}

func TestTFTP(t *testing.T) {
	for mtu, block := range map[int]int{9000: 1468, 1450: 1418} {
		t.Run(fmt.Sprint(mtu), func(t *testing.T) {
			r := start(t, mtu)
			server := netip.AddrPortFrom(network.Addr, tftpPort)

			// As OVMF does: ask for the size, abort, ask again.
			conn := socket(t, "192.0.2.200:0")
			send(t, conn, server, "\x00\x01snponly.efi\x00octet\x00tsize\x000\x00blksize\x008000\x00")
			oack, transfer := receive(t, conn)
			for _, want := range []string{"tsize\x004000\x00", fmt.Sprintf("blksize\x00%d\x00", block)} {
				if !bytes.Contains(oack, []byte(want)) {
					t.Errorf("%q lacks %q", oack, want)
				}
			}
			send(t, conn, transfer, "\x00\x05\x00\x08User aborted the transfer\x00")

			client, err := tftp.NewClient(server.String())
			must(t, err)
			for _, name := range []string{fileUEFI, fileBIOS} {
				var got bytes.Buffer
				download, err := client.Receive(name, "octet")
				must(t, err)
				if _, err := download.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes(), files[name].Data) {
					t.Errorf("%s: got %d bytes, %v", name, got.Len(), err)
				}
			}
			if _, err := client.Receive(fileKernel, "octet"); err == nil {
				t.Error("the kernel was served by TFTP")
			}
			if _, err := client.Send(fileBIOS, "octet"); err == nil {
				t.Error("an upload was accepted")
			}
			if r.stop(); r.log.Len() > 0 {
				t.Errorf("the server complained:\n%s", &r.log)
			}
		})
	}
}

func fetch(t *testing.T, method string, from netip.Addr, url string) *http.Response {
	t.Helper()
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	resp, err := (&http.Transport{DialContext: dialer.DialContext}).RoundTrip(req)
	must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

func TestHTTPServesOnlyTheMachineThatIsDue(t *testing.T) {
	r := start(t, 1500)
	addAddr(t, "cli", idle.Addr.String())
	for _, name := range []string{fileScript, fileKernel, fileInitrd} {
		for _, hw := range []net.HardwareAddr{mac, idleMAC, unknownMAC} {
			if resp := fetch(t, "GET", idle.Addr, r.cfg.url(hw, name)); resp.StatusCode != http.StatusNotFound {
				t.Errorf("%s of %s: %s", name, hw, resp.Status)
			}
		}
	}
	r.wantEvents(t)
}

func TestUnfinishedDownloadIsNoEvent(t *testing.T) {
	r := start(t, 1500)
	addAddr(t, "cli", node.Addr.String())
	fetch(t, "HEAD", node.Addr, r.cfg.url(mac, fileKernel))
	_, err := io.CopyN(io.Discard, fetch(t, "GET", node.Addr, r.cfg.url(mac, fileInitrd)).Body, 1000)
	must(t, err)
	r.stop()
	r.wantEvents(t)
}

func TestRouterSolicitation(t *testing.T) {
	// The server's link is too new for a usable link-local address, and then has no IPv6 at all.
	for _, disable := range []string{"0", "1"} {
		t.Run("disable_ipv6="+disable, func(t *testing.T) {
			r := start(t, 1500)
			must(t, os.WriteFile("/proc/sys/net/ipv6/conf/srv/disable_ipv6", []byte(disable), 0))
			iface, err := net.InterfaceByName("cli")
			must(t, err)
			conn, err := packet.Listen(iface, packet.Raw, unix.ETH_P_IPV6, nil)
			must(t, err)
			defer closeAll(conn)
			must(t, conn.SetDeadline(time.Now().Add(patience)))

			// Answers come in order, so the first must be for the last to ask.
			allRouters := net.HardwareAddr{0x33, 0x33, 0, 0, 0, 2}
			for _, hw := range []net.HardwareAddr{unknownMAC, idleMAC, mac} {
				src, dst := linkLocal(hw), netip.IPv6LinkLocalAllRouters()
				body, err := ndp.MarshalMessageChecksum(&ndp.RouterSolicitation{}, src, dst)
				must(t, err)
				frame := slices.Concat([]byte(allRouters), hw, []byte{0x86, 0xdd, 0x60, 0, 0, 0, 0, byte(len(body)), 58, 255}, src.AsSlice(), dst.AsSlice(), body)
				_, err = conn.WriteTo(frame, &packet.Addr{HardwareAddr: allRouters})
				must(t, err)
			}
			const icmp = 14 + ipv6.HeaderLen
			frame := make([]byte, 1500)
			n := 0
			for n <= icmp || frame[icmp] != byte(ipv6.ICMPTypeRouterAdvertisement) {
				n, _, err = conn.ReadFrom(frame)
				must(t, err)
			}
			if to := net.HardwareAddr(frame[:6]); !bytes.Equal(to, mac) || !bytes.Equal(frame[6:12], r.iface.HardwareAddr) {
				t.Errorf("the advertisement went to %s", to)
			}
			// No flags, lifetimes or options.
			if body := frame[icmp+4 : n]; !bytes.Equal(body, make([]byte, 12)) {
				t.Errorf("the advertisement offers %x", body)
			}
		})
	}
}

func TestListenErrors(t *testing.T) {
	r := start(t, 1500)
	for want, change := range map[string]func(*Config){
		"stop the program that has the port": func(*Config) {},
		`interface "eno9"`:                   func(c *Config) { c.Interface = "eno9" },
		"ip addr add 192.0.2.1/24 dev cli":   func(c *Config) { c.Interface = "cli" },
		"needs an IPv4 address":              func(c *Config) { c.Addr = netip.Addr{} },
	} {
		cfg := r.cfg
		change(&cfg)
		if _, err := Listen(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	// Serve frees every port, even when it is stopped before it begins.
	r.stop()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 {
		s, err := Listen(r.cfg)
		must(t, err)
		must(t, s.Serve(ctx))
	}
}
