// Package lldp hears which switch, and which port of it, an interface is plugged into (IEEE 802.1AB).
package lldp

import (
	"cmp"
	"encoding/binary"
	"net"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"
)

// Neighbour is the other end of a cable.
type Neighbour struct{ Switch, Port string }

// Listen calls heard at each announcement, which switches make every 30 s, until the interface fails.
func Listen(iface *net.Interface, heard func(Neighbour)) error {
	conn, err := packet.Listen(iface, packet.Datagram, unix.ETH_P_LLDP, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	nearestBridge := unix.PacketMreq{Ifindex: int32(iface.Index), Type: unix.PACKET_MR_MULTICAST, Alen: 6, Address: [8]byte{1, 0x80, 0xc2, 0, 0, 0x0e}}
	if failure := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptPacketMreq(int(fd), unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &nearestBridge)
	}); cmp.Or(failure, err) != nil {
		return cmp.Or(failure, err)
	}
	for buf := make([]byte, 1500); ; {
		n, _, err := conn.ReadFrom(buf)
		if err != nil {
			return err
		}
		if neighbour := parse(buf[:n]); neighbour.Switch != "" {
			heard(neighbour)
		}
	}
}

// parse prefers a switch's name to its ID.
func parse(frame []byte) (n Neighbour) {
	const end, chassisID, portID, systemName = 0, 1, 2, 5
	const chassisMAC, portMAC = 4, 3 // subtypes
	id := func(value []byte, mac byte) string {
		if value[0] == mac {
			return net.HardwareAddr(value[1:]).String()
		}
		return string(value[1:])
	}
	for len(frame) >= 2 {
		kind, size := frame[0]>>1, int(binary.BigEndian.Uint16(frame)&0x1ff)
		if frame = frame[2:]; kind == end || size > len(frame) {
			break
		}
		switch value := frame[:size]; {
		case size == 0:
		case kind == chassisID:
			n.Switch = cmp.Or(n.Switch, id(value, chassisMAC))
		case kind == portID:
			n.Port = id(value, portMAC)
		case kind == systemName:
			n.Switch = string(value)
		}
		frame = frame[size:]
	}
	return n
}
