package pxe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/net/ipv4"
)

// listenDHCP binds to iface alone. Unlike server4's socket it does not share
// the port, so a second DHCP server on this host is an error and not a race.
func listenDHCP(iface *net.Interface) (net.PacketConn, error) {
	lc := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var bindErr error
		err := raw.Control(func(fd uintptr) { bindErr = syscall.BindToDevice(int(fd), iface.Name) })
		return errors.Join(err, bindErr)
	}}
	conn, err := lc.ListenPacket(context.Background(), "udp4", fmt.Sprintf(":%d", dhcpv4.ServerPort))
	if err == nil {
		makeRoom(conn)
	}
	return conn, err
}

// makeRoom lets a socket queue a request from each of some thousands of machines, as far as net.core.rmem_max allows.
func makeRoom(conn net.PacketConn) { _ = conn.(*net.UDPConn).SetReadBuffer(4 << 20) }

// serveDHCP answers on one goroutine: an answer takes microseconds, and clients repeat what a flood drops.
func (s *Server) serveDHCP(ctx context.Context, socket net.PacketConn) error {
	conn := ipv4.NewPacketConn(socket)
	// The kernel would send from the interface's first address.
	source := &ipv4.ControlMessage{Src: s.cfg.Addr.AsSlice(), IfIndex: s.iface.Index}
	err := readPackets(ctx, socket, func(data []byte, from net.Addr) {
		req, err := dhcpv4.FromBytes(data)
		if err != nil {
			s.cfg.Log.Debug("malformed DHCP packet", "from", from, "err", err)
			return
		}
		m, ok := s.cfg.Booter.Machine(req.ClientHWAddr)
		if firmware, arm, err := firmwareOf(req); !ok && err == nil && bootClass(req) != "" && len(req.ClientHWAddr) == 6 {
			s.cfg.Booter.Knock(req.ClientHWAddr, firmware, arm)
			m, ok = s.cfg.Booter.Machine(req.ClientHWAddr)
		}
		if !ok {
			s.cfg.Log.Debug("DHCP from an unknown machine", "mac", req.ClientHWAddr.String())
			return
		}
		var r reply
		around, _ := s.cfg.around(m.Addr)
		if around.Proxy {
			s.noteLease(req, around.Subnet)
		}
		if socket == s.dhcp {
			r, err = s.cfg.reply(req, m)
		} else if around.Proxy {
			r, err = around.proxyReply(req, m, from.(*net.UDPAddr).AddrPort())
		}
		if err != nil {
			s.cfg.Log.Warn("DHCP request not answered", "machine", m.Name, "err", err)
		}
		if r.packet == nil {
			return
		}
		if (around.Proxy || r.packet.MessageType() == dhcpv4.MessageTypeAck) && r.packet.BootFileName != "" {
			s.cfg.Booter.Saw(Event{MAC: req.ClientHWAddr, Stage: StageDHCP, Firmware: r.firmware})
		}
		if _, err := conn.WriteTo(r.packet.ToBytes(), source, net.UDPAddrFromAddrPort(r.to)); err != nil {
			s.cfg.Log.Warn("DHCP reply not sent", "machine", m.Name, "err", err)
		}
	})
	if err != nil {
		return fmt.Errorf("serving DHCP on %s: %w", s.cfg.Interface, err)
	}
	return nil
}
