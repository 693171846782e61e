package crowd

import (
	"context"
	"io"
	"net"
	"net/netip"

	"github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/handlers"
	"github.com/bougou/go-ipmi/pkg/server"
	"golang.org/x/net/ipv4"
)

// listenIPMI gives each node go-ipmi's BMC, all on one socket.
func (c *Crowd) listenIPMI() error {
	socket, err := c.listenUDP(623)
	if err != nil {
		return err
	}
	shared := ipv4.NewPacketConn(socket)
	if err := shared.SetControlMessage(ipv4.FlagDst, true); err != nil {
		return err
	}
	commands := handlers.NewRegistry()
	handlers.RegisterAllHandlers(commands)
	for _, n := range c.Nodes {
		b := bmc.New(bmc.DeviceInfo{IPMIVersion: 0x20}, [16]byte{}, board{mock.New(), n})
		user, err := b.Users.Add(2, "admin")
		if err != nil {
			return err
		}
		user.SetPassword([]byte(password))
		user.Enabled, user.ChannelAccess[1] = true, bmc.UserChannelAccess{MaxPrivilege: bmc.PrivilegeLevelAdministrator, Enabled: true}
		s := server.NewServer(b, bmcPort{shared, n}, server.WithHandlerRegistry(commands))
		c.wg.Go(func() {
			defer s.Close()
			_ = s.Serve(c.ctx)
		})
	}
	c.wg.Go(func() {
		for buf := make([]byte, 1500); ; {
			size, to, from, err := shared.ReadFrom(buf)
			if err != nil {
				return
			}
			if addr, _ := netip.AddrFromSlice(to.Dst.To4()); c.byAddr[addr] != nil {
				offer(c.byAddr[addr].toBMC, packet{append([]byte(nil), buf[:size]...), from})
			}
		}
	})
	return nil
}

func offer[T any](queue chan T, item T) {
	select {
	case queue <- item:
	default:
	}
}

type packet struct {
	data []byte
	from net.Addr
}

type bmcPort struct {
	shared *ipv4.PacketConn
	node   *Node
}

func (p bmcPort) ReadFrom(buf []byte) (int, net.Addr, error) {
	select {
	case got := <-p.node.toBMC:
		return copy(buf, got.data), got.from, nil
	case <-p.node.crowd.ctx.Done():
		return 0, nil, net.ErrClosed
	}
}

func (p bmcPort) WriteTo(data []byte, to net.Addr) (int, error) {
	return p.shared.WriteTo(data, &ipv4.ControlMessage{Src: p.node.bmc.AsSlice()}, to)
}

func (bmcPort) Close() error { return nil }

type board struct {
	hal.HAL
	node *Node
}

func (b board) Chassis() hal.ChassisHAL { return chassis{b.HAL.Chassis(), b.node} }
func (board) Console() hal.ConsoleHAL   { return silence{} }

type chassis struct {
	hal.ChassisHAL
	node *Node
}

func (c chassis) SetPower(ctx context.Context, on bool) error {
	if was, _ := c.PowerState(ctx); was != on {
		c.node.power(on)
	}
	return c.ChassisHAL.SetPower(ctx, on)
}

type silence struct{}

func (silence) Open(context.Context) (hal.ConsoleConn, error) { return silence{}, nil }
func (silence) Write(p []byte) (int, error)                   { return io.Discard.Write(p) }
func (silence) Close() error                                  { return nil }
func (silence) ReadAvailable([]byte) (int, error)             { return 0, nil }
func (silence) SendBreak(context.Context) error               { return nil }
