package pxe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pin/tftp/v3"
	"golang.org/x/net/ipv4"
)

const (
	tftpPort     = 69
	tftpOverhead = 20 + 8 + 4 // IP, UDP and TFTP headers
	firmwareMTU  = 1500       // whatever the server's interface has
	maxTransfers = 4096
)

// listenTFTP binds to addr, so that replies come from it when the interface has several.
func listenTFTP(addr netip.Addr) (net.PacketConn, error) {
	conn, err := net.ListenPacket("udp4", netip.AddrPortFrom(addr, tftpPort).String())
	if err != nil {
		return nil, err
	}
	makeRoom(conn)
	// The library asks for this too, but too late for requests that are already queued.
	if err := ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true); err != nil {
		closeAll(conn)
		return nil, err
	}
	return conn, nil
}

func (s *Server) serveTFTP(ctx context.Context) error {
	slots := make(chan struct{}, maxTransfers)
	srv := tftp.NewServer(func(name string, to io.ReaderFrom) error {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			return s.sendLoader(ctx, name, to)
		default:
			return errors.New("too many transfers")
		}
	}, nil)
	// The library's own limit forgets TFTP's header, and ROMs do not reassemble fragments.
	srv.SetBlockSize(min(s.iface.MTU, firmwareMTU) - tftpOverhead)
	// A lost packet costs 1 s rather than 5, and a dead client holds up a shutdown for 6 s at most.
	srv.SetTimeout(time.Second)
	srv.SetBackoff(func(int) time.Duration { return 0 })

	defer closeAll(s.tftp)
	defer srv.Shutdown() // waits for the transfers
	defer context.AfterFunc(ctx, srv.Shutdown)()
	if err := srv.Serve(s.tftp); err != nil {
		return fmt.Errorf("serving TFTP on %s: %w", s.cfg.Addr, err)
	}
	return nil
}

// sendLoader sends a boot loader. TFTP does not say who asks, so nothing else goes this way.
func (s *Server) sendLoader(ctx context.Context, name string, to io.ReaderFrom) error {
	transfer := to.(tftp.OutgoingTransfer)
	client := toAddr(transfer.RemoteAddr().IP)
	name = strings.TrimPrefix(name, "/")
	around, _ := s.cfg.around(client)
	if !slices.Contains([]string{fileBIOS, fileUEFI, armDir + fileARM, fileShim, fileGRUB, grubConfig}, name) || !around.Subnet.Contains(client) {
		return errors.New("no such file")
	}
	if name == grubConfig {
		_, err := to.ReadFrom(strings.NewReader(s.cfg.grubRedirect()))
		return err
	}
	f, size, err := s.open(name)
	if err != nil {
		return errors.New("the server cannot read this file")
	}
	defer closeAll(f)
	transfer.SetSize(size)
	sent, err := to.ReadFrom(contextReader{ctx, f})
	// UEFI asks for tsize (RFC 2349), aborts before the first block and asks again.
	if err != nil && sent > 0 && ctx.Err() == nil {
		s.cfg.Log.Warn("TFTP transfer failed", "client", client, "file", name, "err", err)
	}
	return err
}

// contextReader ends a transfer when the server stops.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
