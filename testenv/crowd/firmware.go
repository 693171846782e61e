package crowd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
	"golang.org/x/sys/unix"
)

// listenUDP opens a socket for all nodes, with room for a packet of each.
func (c *Crowd) listenUDP(port int) (*net.UDPConn, error) {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{Port: port})
	if err != nil {
		return nil, err
	}
	c.closers = append(c.closers, socket.Close)
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	return socket, errors.Join(raw.Control(func(fd uintptr) {
		err = errors.Join(unix.BindToDevice(int(fd), nodesInterface), unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20))
	}), err)
}

func (c *Crowd) listenDHCP() (err error) {
	if c.dhcp, err = c.listenUDP(dhcpv4.ClientPort); err != nil {
		return err
	}
	c.wg.Go(func() {
		for buf := make([]byte, 1500); ; {
			size, err := c.dhcp.Read(buf)
			if err != nil {
				return
			}
			if reply, err := dhcpv4.FromBytes(buf[:size]); err == nil && len(reply.ClientHWAddr) == 6 {
				if n := c.byAddr[netip.AddrFrom4([4]byte(reply.ClientHWAddr[2:]))]; n != nil {
					offer(n.leases, reply)
				}
			}
		}
	})
	return nil
}

// ask repeats a request as iPXE does: after 1, 2, 4 and 8 seconds.
func (n *Node) ask(ctx context.Context, request *dhcpv4.DHCPv4, want dhcpv4.MessageType) (*dhcpv4.DHCPv4, error) {
	for patience := time.Second; patience <= 16*time.Second; patience *= 2 {
		if _, err := n.crowd.dhcp.WriteToUDP(request.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ServerPort}); err != nil {
			return nil, err
		}
		for late := time.After(patience); late != nil; {
			select {
			case reply := <-n.leases:
				if reply.TransactionID == request.TransactionID && reply.MessageType() == want {
					return reply, nil
				}
			case <-late:
				late = nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	return nil, fmt.Errorf("no DHCP %s", want)
}

// lease returns what to boot.
func (n *Node) lease(ctx context.Context, options ...dhcpv4.Modifier) (string, error) {
	options = append(options, dhcpv4.WithBroadcast(true),
		dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000:UNDI:002001")), dhcpv4.WithOption(dhcpv4.OptClientArch(iana.INTEL_X86PC)))
	p, err := dhcpv4.NewDiscovery(n.MAC, options...)
	if err == nil {
		p, err = n.ask(ctx, p, dhcpv4.MessageTypeOffer)
	}
	if err == nil {
		p, err = dhcpv4.NewRequestFromOffer(p, options...)
	}
	if err == nil {
		p, err = n.ask(ctx, p, dhcpv4.MessageTypeAck)
	}
	if err != nil {
		return "", err
	} else if !p.YourIPAddr.Equal(n.Addr.AsSlice()) || p.BootFileName == "" {
		return "", fmt.Errorf("a lease of %s with the boot file %q", p.YourIPAddr, p.BootFileName)
	}
	return p.BootFileName, nil
}

// ROM gets a lease and a boot loader, as a network card does.
func (n *Node) ROM(ctx context.Context) error {
	name, err := n.lease(ctx)
	if err != nil {
		return err
	}
	size, err := n.tftp(ctx, name)
	if err == nil && size != LoaderSize {
		err = fmt.Errorf("%d bytes of the boot loader", size)
	}
	return err
}

// tftp follows RFC 1350 and 2348, and returns how many bytes came.
func (n *Node) tftp(ctx context.Context, name string) (total int, _ error) {
	const blockSize, opData, opAck, opError, opOptions = 1432, 3, 4, 5, 6
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: n.Addr.AsSlice()})
	if err != nil {
		return 0, err
	}
	defer socket.Close()
	out, to, buf := fmt.Appendf(nil, "\x00\x01%s\x00octet\x00blksize\x00%d\x00", name, blockSize), netip.AddrPortFrom(serverAddr, 69), make([]byte, 1500)
	for block, silences, last := uint16(0), 0, false; silences < 30 && ctx.Err() == nil; {
		if _, err := socket.WriteToUDPAddrPort(out, to); err != nil || last {
			return total, err
		}
		_ = socket.SetReadDeadline(time.Now().Add(time.Second))
		size, from, err := socket.ReadFromUDPAddrPort(buf)
		switch {
		case err != nil || size < 4 || to.Port() != 69 && from != to:
			silences++
			continue
		case buf[1] == opError:
			return 0, fmt.Errorf("TFTP: %s", buf[4:size-1])
		case buf[1] == opData && binary.BigEndian.Uint16(buf[2:]) == block+1:
			block, total, last = block+1, total+size-4, size-4 < blockSize
		case buf[1] != opOptions:
			continue
		}
		out, to = binary.BigEndian.AppendUint16([]byte{0, opAck}, block), from
	}
	return 0, errors.New("TFTP: no answer")
}
