package pxe

import (
	"net"
	"net/netip"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// proxyPort is where firmware asks a boot server that did not give it its address (PXE 2.1, section 2.2.4).
const proxyPort = 4011

// proxyReply says only what to boot, and leaves addresses to another server. direct is where a request to proxyPort came from.
func (c Config) proxyReply(req *dhcpv4.DHCPv4, m Machine, direct netip.AddrPort) (reply, error) {
	kind := dhcpv4.MessageTypeOffer
	if direct.IsValid() {
		kind = dhcpv4.MessageTypeAck
	} else if req.MessageType() != dhcpv4.MessageTypeDiscover {
		return reply{}, nil
	}
	if m.Boot == nil || bootClass(req) == "" || req.OpCode != dhcpv4.OpcodeBootRequest {
		return reply{}, nil
	}
	p, err := dhcpv4.NewReplyFromRequest(req, dhcpv4.WithMessageType(kind),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(c.Addr.AsSlice())),
		dhcpv4.WithOption(dhcpv4.OptClassIdentifier(bootClass(req))),
		dhcpv4.WithOptionCopied(req, dhcpv4.OptionClientMachineIdentifier))
	if err != nil {
		return reply{}, err
	}
	r := reply{packet: p, to: direct}
	if !direct.IsValid() {
		r.to = destination(req, kind)
		p.SetBroadcast() // a relay has no address to send it to
	}
	if err := c.addBootFile(&r, req, m); err != nil {
		return reply{}, err
	}
	// This spares a BIOS the question to proxyPort. Some UEFI firmware ignores an offer that has it.
	if r.firmware == BIOS {
		const discoveryControl, useBootFile, end = 6, 8, 255
		p.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{discoveryControl, 1, useBootFile, end}))
	}
	return r, nil
}

// noteLease remembers the address that a machine asks another server for, which it will fetch its files from.
func (s *Server) noteLease(req *dhcpv4.DHCPv4, subnet netip.Prefix) {
	for _, ip := range []net.IP{req.RequestedIPAddress(), req.ClientIPAddr} {
		if addr := toAddr(ip); req.MessageType() == dhcpv4.MessageTypeRequest && subnet.Contains(addr) {
			s.leases.Store(req.ClientHWAddr.String(), addr)
		}
	}
}

// isAt tells whether a request from an address may be the machine's.
func (s *Server) isAt(mac net.HardwareAddr, m Machine, from netip.Addr) bool {
	leased, _ := s.leases.Load(mac.String())
	return from == m.Addr || leased == from
}
