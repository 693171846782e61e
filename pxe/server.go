package pxe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sync/errgroup"
)

// Server serves DHCP, TFTP and HTTP on one network.
type Server struct {
	cfg   Config
	iface *net.Interface
	dhcp  net.PacketConn
	proxy net.PacketConn // nil unless a subnet has another DHCP server
	tftp  net.PacketConn
	http  net.Listener
	ndp   *packet.Conn // nil if it could not be opened

	leases sync.Map // MAC -> the netip.Addr that such a server gave it
}

// Listen opens the server's sockets. Serve closes them.
func Listen(cfg Config) (*Server, error) {
	if cfg.Booter == nil || cfg.Files == nil {
		return nil, errors.New("pxe: Config needs a Booter and Files")
	}
	return listen(cfg)
}

// Probe reports whether Listen could open its sockets.
func Probe(cfg Config) error {
	s, err := listen(cfg)
	if err != nil {
		return err
	}
	if closeAll(s.dhcp, s.tftp, s.http); s.proxy != nil {
		closeAll(s.proxy)
	}
	if s.ndp != nil {
		closeAll(s.ndp)
	}
	return nil
}

func listen(cfg Config) (*Server, error) {
	iface, err := cfg.check()
	if err != nil {
		return nil, err
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	s := &Server{cfg: cfg, iface: iface}
	if s.dhcp, err = listenDHCP(iface); err != nil {
		return nil, listenFailed("DHCP", cfg.Interface, err)
	}
	if s.tftp, err = listenTFTP(cfg.Addr); err != nil {
		closeAll(s.dhcp)
		return nil, listenFailed("TFTP", cfg.Interface, err)
	}
	if s.http, err = net.Listen("tcp4", fmt.Sprintf("%s:%d", cfg.Addr, cfg.HTTPPort)); err != nil {
		closeAll(s.dhcp, s.tftp)
		return nil, listenFailed("HTTP", cfg.Interface, err)
	}
	if cfg.Proxy || slices.ContainsFunc(cfg.Relayed, func(r Relayed) bool { return r.Proxy }) {
		if s.proxy, err = net.ListenPacket("udp4", netip.AddrPortFrom(cfg.Addr, proxyPort).String()); err != nil {
			closeAll(s.dhcp, s.tftp, s.http)
			return nil, listenFailed("proxyDHCP", cfg.Interface, err)
		}
	}
	s.cfg.HTTPPort = s.http.Addr().(*net.TCPAddr).Port
	if s.ndp, err = listenNDP(iface); err != nil {
		cfg.Log.Info("not answering IPv6 router solicitations, so iPXE will wait 16 s at each boot", "err", err)
	}
	return s, nil
}

// Serve answers until ctx ends, when it returns nil, or a socket fails.
// Once it has returned, the sockets are closed and the Booter is not called again.
func (s *Server) Serve(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.serveDHCP(ctx, s.dhcp) })
	if s.proxy != nil {
		g.Go(func() error { return s.serveDHCP(ctx, s.proxy) })
	}
	g.Go(func() error { return s.serveTFTP(ctx) })
	g.Go(func() error { return s.serveHTTP(ctx) })
	if s.ndp != nil {
		g.Go(func() error { return s.serveNDP(ctx) })
	}
	return g.Wait()
}

// check returns the interface, if the configuration fits it.
func (c Config) check() (*net.Interface, error) {
	if !c.Addr.Is4() || !c.Subnet.IsValid() || !c.Subnet.Addr().Is4() {
		return nil, fmt.Errorf("network boot needs an IPv4 address and subnet, not %s and %s", c.Addr, c.Subnet)
	}
	iface, err := net.InterfaceByName(c.Interface)
	if err != nil {
		return nil, fmt.Errorf("interface %q: %w; `ip link` lists the interfaces", c.Interface, err)
	}
	addrs, err := iface.Addrs()
	if err != nil {
		return nil, fmt.Errorf("interface %s: %w", c.Interface, err)
	}
	if !slices.ContainsFunc(addrs, func(a net.Addr) bool {
		n, ok := a.(*net.IPNet)
		return ok && toAddr(n.IP) == c.Addr
	}) {
		return nil, fmt.Errorf("interface %s does not have the address %s; add it with `ip addr add %[2]s/%d dev %[1]s`",
			c.Interface, c.Addr, c.Subnet.Bits())
	}
	return iface, nil
}

func listenFailed(service, iface string, err error) error {
	hint := ""
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		hint = "; stop the program that has the port (`ss -tulpn` names it)"
	case errors.Is(err, os.ErrPermission):
		hint = "; run as root, or with CAP_NET_BIND_SERVICE and CAP_NET_RAW"
	}
	return fmt.Errorf("serving %s on %s: %w%s", service, iface, err, hint)
}

// readPackets hands each packet to handle, one at a time, until ctx ends. It closes conn.
func readPackets(ctx context.Context, conn net.PacketConn, handle func(data []byte, from net.Addr)) error {
	defer closeAll(conn)
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	buf := make([]byte, 4096)
	for {
		n, from, err := conn.ReadFrom(buf)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, syscall.ENETDOWN): // reported once each time the link is set down
		case err != nil:
			return err
		default:
			handle(buf[:n], from)
		}
	}
}

// closeAll closes sockets and read-only files, where a failure loses nothing.
func closeAll(closers ...io.Closer) {
	for _, c := range closers {
		_ = c.Close()
	}
}

// toAddr returns the zero Addr for a missing or unspecified ip.
func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	if addr = addr.Unmap(); addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}
