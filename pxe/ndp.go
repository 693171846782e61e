package pxe

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/mdlayher/ndp"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// Stock iPXE waits 16 s for an IPv6 router before it fetches its script. An
// advertisement that offers nothing ends the wait.
//
// This uses a packet socket. An ICMPv6 socket cannot send until the link has had
// a carrier for a second or two, nor where IPv6 is off, and hides the sender's MAC.

const ndpHopLimit = 255 // RFC 4861 section 6.1: proof that no router forwarded it

func listenNDP(iface *net.Interface) (*packet.Conn, error) {
	if len(iface.HardwareAddr) != 6 {
		return nil, fmt.Errorf("%s is not Ethernet", iface.Name)
	}
	solicitations, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 1}, // next header
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.IPPROTO_ICMPV6, SkipTrue: 3},
		bpf.LoadAbsolute{Off: ipv6.HeaderLen, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: uint32(ipv6.ICMPTypeRouterSolicitation), SkipTrue: 1},
		bpf.RetConstant{Val: firmwareMTU},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, err
	}
	conn, err := packet.Listen(iface, packet.Datagram, unix.ETH_P_IPV6, &packet.Config{Filter: solicitations})
	if err != nil {
		return nil, err
	}
	if err := joinAllRouters(conn, iface); err != nil {
		closeAll(conn)
		return nil, err
	}
	return conn, nil
}

// joinAllRouters makes the NIC pass frames for ff02::2 (RFC 2464 section 7).
func joinAllRouters(conn *packet.Conn, iface *net.Interface) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	group := unix.PacketMreq{Ifindex: int32(iface.Index), Type: unix.PACKET_MR_MULTICAST, Alen: 6, Address: [8]byte{0x33, 0x33, 0, 0, 0, 2}}
	var joinErr error
	err = raw.Control(func(fd uintptr) {
		joinErr = unix.SetsockoptPacketMreq(int(fd), unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &group)
	})
	return errors.Join(err, joinErr)
}

func (s *Server) serveNDP(ctx context.Context) error {
	err := readPackets(ctx, s.ndp, func(data []byte, from net.Addr) {
		m, known := s.cfg.Booter.Machine(from.(*packet.Addr).HardwareAddr)
		if !known || m.Boot == nil {
			return
		}
		answer, err := advertisement(data, s.iface.HardwareAddr)
		if err == nil {
			_, err = s.ndp.WriteTo(answer, from)
		}
		if err != nil {
			s.cfg.Log.Debug("router solicitation not answered", "machine", m.Name, "err", err)
		}
	})
	if err != nil {
		return fmt.Errorf("answering router solicitations on %s: %w", s.cfg.Interface, err)
	}
	return nil
}

// advertisement returns the IPv6 packet that answers a solicitation. With a
// lifetime of 0 it does not make us a default router (RFC 4861 section 4.2).
func advertisement(solicitation []byte, self net.HardwareAddr) ([]byte, error) {
	h, err := ipv6.ParseHeader(solicitation)
	if err != nil {
		return nil, err
	}
	if h.HopLimit != ndpHopLimit {
		return nil, errors.New("it is from another link")
	}
	src, dst := linkLocal(self), toAddr(h.Src)
	if !dst.Is6() { // no address yet; the frame still goes to its MAC alone
		dst = netip.IPv6LinkLocalAllNodes()
	}
	body, err := ndp.MarshalMessageChecksum(&ndp.RouterAdvertisement{}, src, dst)
	if err != nil {
		return nil, err
	}
	p := binary.BigEndian.AppendUint16([]byte{ipv6.Version << 4, 0, 0, 0}, uint16(len(body)))
	p = append(p, unix.IPPROTO_ICMPV6, ndpHopLimit)
	p = append(p, src.AsSlice()...)
	p = append(p, dst.AsSlice()...)
	return append(p, body...), nil
}

// linkLocal derives an address from mac (RFC 4291 appendix A).
func linkLocal(mac net.HardwareAddr) netip.Addr {
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}
