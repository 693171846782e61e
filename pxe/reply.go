package pxe

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

// Addresses are fixed, so the lease only decides how soon a client hears of a change.
const leaseTime = 24 * time.Hour

// iPXE's option, and the options inside it (ipxe/dhcp.h).
const (
	optionIPXE = dhcpv4.GenericOptionCode(175)

	ipxeHTTP        = 19
	ipxeBzImage     = 24
	ipxeEFI         = 36
	ipxeNoProxyDHCP = 176
)

// reply is an answer to a DHCP request.
type reply struct {
	packet   *dhcpv4.DHCPv4 // nil for silence
	to       netip.AddrPort
	firmware Firmware // if packet has a boot file
}

// reply decides what to answer m. An error is a reason for silence that an admin should hear.
func (c Config) reply(req *dhcpv4.DHCPv4, m Machine) (reply, error) {
	c, relayed := c.around(m.Addr)
	if err := c.checkPlace(req, m, relayed); err != nil {
		return reply{}, err
	} else if c.Proxy {
		return c.proxyReply(req, m, netip.AddrPort{})
	}
	kind, err := c.replyType(req, m)
	if kind == dhcpv4.MessageTypeNone {
		return reply{}, err
	}
	// This copies the flags, giaddr, the client identifier (RFC 6842) and option 82 (RFC 3046 section 2.2).
	p, err := dhcpv4.NewReplyFromRequest(req,
		dhcpv4.WithMessageType(kind),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(c.Addr.AsSlice())))
	if err != nil {
		return reply{}, err
	}
	r := reply{packet: p, to: destination(req, kind)}
	if kind == dhcpv4.MessageTypeNak {
		p.SetBroadcast() // for a relay, RFC 2131 section 4.3.2
		return r, nil
	}
	if kind == dhcpv4.MessageTypeAck {
		p.ClientIPAddr = req.ClientIPAddr
	}
	c.addNetwork(p, m)
	if req.MessageType() == dhcpv4.MessageTypeInform {
		return r, nil // RFC 2131 section 4.3.5: no lease
	}
	p.YourIPAddr = m.Addr.AsSlice()
	p.UpdateOption(dhcpv4.OptIPAddressLeaseTime(leaseTime))
	// RFC 4578 section 2.3 requires the UUID of clients, but many ROMs send none.
	dhcpv4.WithOptionCopied(req, dhcpv4.OptionClientMachineIdentifier)(p)
	if req.Options.Has(optionIPXE) {
		// Saves iPXE's 2 s wait for a proxyDHCP offer.
		p.UpdateOption(dhcpv4.OptGeneric(optionIPXE, []byte{ipxeNoProxyDHCP, 1, 1}))
	}
	if m.Boot != nil && bootClass(req) != "" {
		if err := c.addBootFile(&r, req, m); err != nil {
			return reply{}, err
		}
	}
	return r, nil
}

const pxeClient, httpClient = "PXEClient", "HTTPClient"

// bootClass returns how firmware wants to boot, or nothing for another client.
func bootClass(req *dhcpv4.DHCPv4) string {
	if class, _, _ := strings.Cut(req.ClassIdentifier(), ":"); class == pxeClient || class == httpClient {
		return class
	}
	return ""
}

// addBootFile uses the BOOTP field and not option 67, which old ROMs read past its end.
// It names no class "PXEClient", which sends firmware looking for a boot server on proxyPort.
func (c Config) addBootFile(r *reply, req *dhcpv4.DHCPv4, m Machine) (err error) {
	var arm bool
	if r.firmware, arm, err = firmwareOf(req); err != nil {
		return err
	} else if arm != m.Arm {
		return fmt.Errorf("its firmware is %q; correct its arch in the site file", iana.Archs(req.ClientArch()))
	}
	p, loader := r.packet, fileUEFI
	if arm {
		loader = fileARM
	}
	switch p.ServerIPAddr = c.Addr.AsSlice(); {
	case m.SecureBoot && (bootClass(req) == httpClient || r.firmware != UEFI):
		return errors.New("with secure_boot it must boot by UEFI PXE; change its firmware's boot order")
	case m.SecureBoot:
		p.BootFileName = fileShim
	case bootClass(req) == httpClient: // UEFI 2.10, section 24.7.2
		p.BootFileName = c.url(req.ClientHWAddr, loader)
		p.UpdateOption(dhcpv4.OptClassIdentifier(httpClient))
	default:
		p.BootFileName = c.bootFile(req, r.firmware, m.dir()+loader)
	}
	return nil
}

// checkPlace fails for a machine that is on another link than its address is for.
func (c Config) checkPlace(req *dhcpv4.DHCPv4, m Machine, relayed bool) error {
	switch relay := toAddr(req.GatewayIPAddr); {
	case !c.Subnet.Contains(m.Addr):
		return fmt.Errorf("its address %s is outside the subnet %s", m.Addr, c.Subnet)
	case relay.IsValid() && !c.Subnet.Contains(relay):
		return fmt.Errorf("it came through the relay %s, outside the subnet %s; check the machine's cable and VLAN", relay, c.Subnet)
	case relayed && !relay.IsValid() && !toAddr(req.ClientIPAddr).IsValid(): // only a renewal comes straight
		return fmt.Errorf("it is on the server's own link, and not behind the relay of %s; check its cable and VLAN", c.Subnet)
	}
	return nil
}

// replyType follows RFC 2131 section 4.3.
func (c Config) replyType(req *dhcpv4.DHCPv4, m Machine) (dhcpv4.MessageType, error) {
	const none = dhcpv4.MessageTypeNone
	if req.OpCode != dhcpv4.OpcodeBootRequest || req.HWType != iana.HWTypeEthernet {
		return none, nil
	}
	if chosen := toAddr(req.ServerIdentifier()); chosen.IsValid() && chosen != c.Addr {
		if m.Boot != nil && req.MessageType() == dhcpv4.MessageTypeRequest {
			return none, fmt.Errorf("it chose the DHCP server %s; make that one ignore %s, or set dhcp = \"proxy\"", chosen, req.ClientHWAddr)
		}
		return none, nil
	}
	switch req.MessageType() {
	case dhcpv4.MessageTypeDiscover:
		return dhcpv4.MessageTypeOffer, nil
	case dhcpv4.MessageTypeRequest:
		wanted := toAddr(req.RequestedIPAddress())
		if !wanted.IsValid() { // a renewal
			wanted = toAddr(req.ClientIPAddr)
		}
		if wanted != m.Addr {
			return dhcpv4.MessageTypeNak, nil
		}
		return dhcpv4.MessageTypeAck, nil
	case dhcpv4.MessageTypeInform:
		if toAddr(req.ClientIPAddr) == m.Addr {
			return dhcpv4.MessageTypeAck, nil
		}
	case dhcpv4.MessageTypeDecline:
		return none, fmt.Errorf("it found its address %s in use; find the other machine that has it", m.Addr)
	}
	return none, nil
}

// addNetwork leaves out the MTU: firmware is only reliable at 1500.
func (c Config) addNetwork(p *dhcpv4.DHCPv4, m Machine) {
	p.UpdateOption(dhcpv4.OptSubnetMask(net.CIDRMask(c.Subnet.Bits(), 32)))
	if m.Name != "" {
		p.UpdateOption(dhcpv4.OptHostName(m.Name))
	}
	if c.Gateway.Is4() {
		p.UpdateOption(dhcpv4.OptRouter(c.Gateway.AsSlice()))
	}
	var dns []net.IP
	for _, addr := range c.DNS {
		if addr.Is4() {
			dns = append(dns, addr.AsSlice())
		}
	}
	if len(dns) > 0 {
		p.UpdateOption(dhcpv4.OptDNS(dns...))
	}
}

// destination follows RFC 2131 section 4.1, which allows a broadcast in place
// of a unicast to a client that cannot answer ARP yet.
func destination(req *dhcpv4.DHCPv4, kind dhcpv4.MessageType) netip.AddrPort {
	if relay := toAddr(req.GatewayIPAddr); relay.IsValid() {
		return netip.AddrPortFrom(relay, dhcpv4.ServerPort)
	}
	if client := toAddr(req.ClientIPAddr); client.IsValid() && kind != dhcpv4.MessageTypeNak {
		return netip.AddrPortFrom(client, dhcpv4.ClientPort)
	}
	return netip.AddrPortFrom(toAddr(net.IPv4bcast), dhcpv4.ClientPort)
}

// firmwareOf reads option 93 (RFC 4578 section 2.1).
func firmwareOf(req *dhcpv4.DHCPv4) (_ Firmware, arm bool, _ error) {
	archs := req.ClientArch()
	if len(archs) == 0 { // a ROM older than PXE 2.1
		return BIOS, false, nil
	}
	for _, arch := range archs {
		switch arch {
		case iana.INTEL_X86PC:
			return BIOS, false, nil
		// The RFC and its erratum disagree on which is x86-64, and firmware sends both.
		case iana.EFI_X86_64, iana.EFI_BC, iana.EFI_X86_64_HTTP:
			return UEFI, false, nil
		case iana.EFI_ARM64, iana.EFI_ARM64_HTTP:
			return UEFI, true, nil
		}
	}
	return "", false, fmt.Errorf("its firmware is %q; only x86-64 and arm64 can be booted", iana.Archs(archs))
}

// bootFile sends an iPXE that can load the kernel to the script, and anything
// else to our iPXE. That one can, which ends the chain.
func (c Config) bootFile(req *dhcpv4.DHCPv4, firmware Firmware, efi string) string {
	loader, format := fileBIOS, uint8(ipxeBzImage)
	if firmware == UEFI {
		loader, format = efi, ipxeEFI
	}
	features := dhcpv4.Options{}
	if err := features.FromBytes(req.Options.Get(optionIPXE)); err != nil {
		return loader
	}
	if features.Has(dhcpv4.GenericOptionCode(ipxeHTTP)) && features.Has(dhcpv4.GenericOptionCode(format)) {
		return c.url(req.ClientHWAddr, fileScript)
	}
	return loader
}
