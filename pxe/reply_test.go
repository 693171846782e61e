package pxe

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

var (
	mac     = net.HardwareAddr{0x52, 0x54, 0, 0xaa, 0xbb, 1}
	network = Config{
		Addr: netip.MustParseAddr("192.0.2.1"), Subnet: netip.MustParsePrefix("192.0.2.0/24"), HTTPPort: 8080,
		Gateway: netip.MustParseAddr("192.0.2.254"), DNS: []netip.Addr{netip.MustParseAddr("192.0.2.53")},
	}
	node = Machine{Name: "node-1", Addr: netip.MustParseAddr("192.0.2.11"), Boot: &Spec{Cmdline: []string{"token=secret", "quiet"}}}
)

const scriptURL = "http://192.0.2.1:8080/boot/52-54-00-aa-bb-01/script"

type mods = []dhcpv4.Modifier

func rom(arch iana.Arch) dhcpv4.Modifier {
	return func(p *dhcpv4.DHCPv4) {
		p.UpdateOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000:UNDI:002001"))
		p.UpdateOption(dhcpv4.OptClientArch(arch))
	}
}

func ipxe(features ...byte) dhcpv4.Modifier {
	var options []byte
	for _, f := range features {
		options = append(options, f, 1, 1)
	}
	return dhcpv4.WithGeneric(optionIPXE, options)
}

func ask(t *testing.T, m Machine, modifiers ...dhcpv4.Modifier) (reply, error) {
	t.Helper()
	req, err := dhcpv4.NewDiscovery(mac, modifiers...)
	must(t, err)
	req, err = dhcpv4.FromBytes(req.ToBytes())
	must(t, err)
	return network.reply(req, m)
}

func TestBootFile(t *testing.T) {
	for _, c := range []struct {
		name     string
		request  mods
		file     string
		firmware Firmware
	}{
		{"BIOS ROM", mods{rom(0)}, fileBIOS, BIOS},
		{"ROM without option 93", mods{rom(0), dhcpv4.WithoutOption(dhcpv4.OptionClientSystemArchitectureType)}, fileBIOS, BIOS},
		{"UEFI saying 7", mods{rom(7)}, fileUEFI, UEFI},
		{"UEFI saying 9", mods{rom(9)}, fileUEFI, UEFI},
		{"BIOS iPXE", mods{rom(0), ipxe(ipxeHTTP, ipxeBzImage)}, scriptURL, BIOS},
		{"UEFI iPXE", mods{rom(7), ipxe(ipxeHTTP, ipxeEFI)}, scriptURL, UEFI},
		{"iPXE without HTTP", mods{rom(0), ipxe(ipxeBzImage)}, fileBIOS, BIOS},
		{"iPXE without bzImage", mods{rom(0), ipxe(ipxeHTTP)}, fileBIOS, BIOS},
		{"iPXE with a broken option", mods{rom(0), dhcpv4.WithGeneric(optionIPXE, []byte{ipxeHTTP, 9})}, fileBIOS, BIOS},
		{"operating system", nil, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, err := ask(t, node, c.request...)
			must(t, err)
			if r.packet.BootFileName != c.file || r.firmware != c.firmware {
				t.Errorf("got %q for %q, want %q for %q", r.packet.BootFileName, r.firmware, c.file, c.firmware)
			}
			if !bytes.Contains(r.packet.ToBytes(), []byte(c.file+"\x00")) || r.packet.Options.Has(dhcpv4.OptionBootfileName) {
				t.Error("an old ROM would read past the end of the name")
			}
			r, err = ask(t, Machine{Addr: node.Addr}, c.request...)
			must(t, err)
			if r.packet.BootFileName != "" || toAddr(r.packet.YourIPAddr) != node.Addr {
				t.Errorf("with nothing to boot, want only a lease, got %s", r.packet.Summary())
			}
		})
	}
}

func TestReplyType(t *testing.T) {
	const none = dhcpv4.MessageTypeNone
	own, other := net.IP(node.Addr.AsSlice()), net.IPv4(192, 0, 2, 99)
	request := dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest)
	wanting := func(ip net.IP) dhcpv4.Modifier { return dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(ip)) }
	chose := func(ip net.IP) dhcpv4.Modifier { return dhcpv4.WithOption(dhcpv4.OptServerIdentifier(ip)) }
	for _, c := range []struct {
		name      string
		request   mods
		want      dhcpv4.MessageType
		to, warns string
	}{
		{"discover", mods{wanting(other)}, dhcpv4.MessageTypeOffer, "255.255.255.255:68", ""},
		{"select", mods{request, wanting(own), chose(network.Addr.AsSlice())}, dhcpv4.MessageTypeAck, "255.255.255.255:68", ""},
		{"select another server", mods{request, wanting(other), chose(other)}, none, "", "chose the DHCP server 192.0.2.99"},
		{"wrong address", mods{request, wanting(other)}, dhcpv4.MessageTypeNak, "255.255.255.255:68", ""},
		{"renew", mods{request, dhcpv4.WithClientIP(own)}, dhcpv4.MessageTypeAck, "192.0.2.11:68", ""},
		{"renew a wrong address", mods{request, dhcpv4.WithClientIP(other)}, dhcpv4.MessageTypeNak, "255.255.255.255:68", ""},
		{"inform", mods{dhcpv4.WithMessageType(dhcpv4.MessageTypeInform), dhcpv4.WithClientIP(own)}, dhcpv4.MessageTypeAck, "192.0.2.11:68", ""},
		{"release", mods{dhcpv4.WithMessageType(dhcpv4.MessageTypeRelease)}, none, "", ""},
		{"decline", mods{dhcpv4.WithMessageType(dhcpv4.MessageTypeDecline)}, none, "", "in use"},
		{"relay", mods{dhcpv4.WithGatewayIP(other)}, dhcpv4.MessageTypeOffer, "192.0.2.99:67", ""},
		{"relay of another subnet", mods{dhcpv4.WithGatewayIP(net.IPv4(198, 51, 100, 1))}, none, "", "outside the subnet"},
		{"arm64 unannounced", mods{rom(iana.EFI_ARM64)}, none, "", "correct its arch"},
		{"Itanium", mods{rom(iana.EFI_ITANIUM)}, none, "", "only x86-64"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, err := ask(t, node, c.request...)
			if (err == nil) != (c.warns == "") || (err != nil && !strings.Contains(err.Error(), c.warns)) {
				t.Errorf("got the warning %v, want %q", err, c.warns)
			}
			got, to := none, ""
			if r.packet != nil {
				got, to = r.packet.MessageType(), r.to.String()
			}
			if got != c.want || to != c.to {
				t.Errorf("got %s to %q, want %s to %q", got, to, c.want, c.to)
			}
		})
	}
}

func TestOptions(t *testing.T) {
	uuid, circuit := append([]byte{0}, "0123456789abcdef"...), []byte{1, 2, 'p', '7'}
	r, err := ask(t, node, rom(7),
		dhcpv4.WithGeneric(dhcpv4.OptionClientMachineIdentifier, uuid),
		dhcpv4.WithGeneric(dhcpv4.OptionRelayAgentInformation, circuit))
	must(t, err)
	for code, want := range map[dhcpv4.OptionCode][]byte{
		dhcpv4.OptionClientMachineIdentifier: uuid,
		dhcpv4.OptionRelayAgentInformation:   circuit,
		dhcpv4.OptionSubnetMask:              {255, 255, 255, 0},
		dhcpv4.OptionRouter:                  {192, 0, 2, 254},
		dhcpv4.OptionDomainNameServer:        {192, 0, 2, 53},
		dhcpv4.OptionHostName:                []byte("node-1"),
		dhcpv4.OptionInterfaceMTU:            nil,
		dhcpv4.OptionClassIdentifier:         nil,
	} {
		if got := r.packet.Options.Get(code); !bytes.Equal(got, want) {
			t.Errorf("%s is %v, want %v", code, got, want)
		}
	}
}

func TestScriptKeepsWordsAsText(t *testing.T) {
	for _, word := range []string{"", "a b", "a\nshell", "a\r", "a\x00", "x=${mac}", ";", "&&", "||", "#x", `a\`, "é"} {
		if _, err := network.script(mac, Spec{Cmdline: []string{"quiet", word}}); err == nil || !strings.Contains(err.Error(), "parameter 2") {
			t.Errorf("%q: got %v", word, err)
		}
	}
	words := []string{"console=ttyS0,115200", "a=b;c", "pin=Ab+/c==", "x=$y#z", "p=100%d"}
	script, err := network.script(mac, Spec{Cmdline: words})
	must(t, err)
	if !strings.Contains(script, "/kernel "+strings.Join(words, " ")+" initrd=initrd BOOTIF=01-52-54-00-aa-bb-01 ||") {
		t.Errorf("got:\n%s", script)
	}
}

func TestAFailedBootIsRepeatedAndThenLeftToTheDisk(t *testing.T) {
	pauses := map[string]bool{}
	for i := range byte(16) {
		script, err := network.script(net.HardwareAddr{2, 0, 0, 0, 0, i}, Spec{})
		must(t, err)
		// With "exit 0", UEFI stays in its menu.
		_, pause, ok := strings.Cut(script, "&& exit 1 ||\nsleep ")
		if pauses[pause] = true; !ok || !strings.HasSuffix(pause, "\ngoto retry\n") {
			t.Fatalf("got:\n%s", script)
		}
	}
	if len(pauses) < 2 || !strings.HasSuffix(network.grubRedirect(), "exit 1\n") {
		t.Error("all machines come back together, or GRUB does not give up")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOtherWaysToBoot(t *testing.T) {
	far, signed, arm := node, node, node
	arm.Arm = true
	far.Addr, signed.SecureBoot = netip.MustParseAddr("198.51.100.11"), true
	proxy, router := network, network
	proxy.Proxy = true
	router.Relayed = []Relayed{{Subnet: netip.MustParsePrefix("198.51.100.0/25"), Gateway: netip.MustParseAddr("198.51.100.1")}}
	http := mods{rom(iana.EFI_X86_64_HTTP), dhcpv4.WithOption(dhcpv4.OptClassIdentifier("HTTPClient:Arch:00016:UNDI:003001"))}
	for _, c := range []struct {
		config  Config
		machine Machine
		request mods
		want    string
	}{
		{network, node, http, `192.0.2.11 [192.0.2.254] "HTTPClient" http://192.0.2.1:8080/boot/52-54-00-aa-bb-01/snponly.efi []`},
		{network, signed, mods{rom(7), ipxe(ipxeHTTP, ipxeEFI)}, `"" shimx64.efi`},
		{network, arm, mods{rom(11)}, `"" arm64/ipxe.efi`},
		{network, arm, append(http[:2:2], dhcpv4.WithOption(dhcpv4.OptClientArch(19))), `"HTTPClient" http://192.0.2.1:8080/boot/52-54-00-aa-bb-01/ipxe.efi`},
		{network, signed, http, "must boot by UEFI PXE"},
		{proxy, node, mods{rom(0)}, `0.0.0.0 [] "PXEClient" undionly.kpxe [6 1 8 255]`},
		{proxy, node, mods{rom(7)}, `0.0.0.0 [] "PXEClient" snponly.efi []`},
		{proxy, node, nil, "silence"},
		{proxy, node, mods{rom(7), dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest)}, "silence"},
		{proxy, Machine{Addr: node.Addr}, mods{rom(7)}, "silence"},
		{router, far, mods{rom(7), dhcpv4.WithGatewayIP(net.IPv4(198, 51, 100, 1))}, `198.51.100.11 [198.51.100.1] "" snponly.efi [] to 198.51.100.1:67`},
		{router, far, mods{rom(7)}, "not behind the relay"},
	} {
		req, err := dhcpv4.NewDiscovery(mac, c.request...)
		must(t, err)
		got := "silence"
		if r, err := c.config.reply(req, c.machine); err != nil {
			got = err.Error()
		} else if p := r.packet; p != nil {
			got = fmt.Sprintf("%s %s %q %s %d to %s", p.YourIPAddr, p.Router(), p.ClassIdentifier(), p.BootFileName, p.Options.Get(dhcpv4.OptionVendorSpecificInformation), r.to)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
