package site

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Labels as in RFC 1123, section 2.1.
var hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?)*$`)

// An address is one node's, with the place in the file that gave it.
type address struct {
	netip.AddrPort // only a BMC's has a port
	source         hclfile.Value
}

// decodeAddresses gives each of count nodes an address, from first_ip or ips.
func decodeAddresses(d *hclfile.Decoder, block hcl.Range, firstIP, ips *hcl.Attribute, count int,
	parse func(string) (netip.AddrPort, error),
) ([]address, bool) {
	switch first, list := d.Optional(firstIP), d.Optional(ips); {
	case first.IsSet() && list.IsSet():
		d.Report(list.Range, "Conflicting arguments", "first_ip and ips both give the addresses; remove one")
	case first.IsSet():
		if start, ok := hclfile.Parsed(first, parse); ok {
			return consecutive(start, count, first)
		}
	case list.IsSet():
		items, ok := perNode(list, count, "")
		addresses := make([]address, len(items))
		for i, item := range items {
			a, valid := hclfile.Parsed(item, parse)
			addresses[i], ok = address{a, item}, ok && valid
		}
		return addresses, ok
	default:
		d.Report(block, "Missing argument", "this block needs first_ip, to count up from, or ips, with one address for each node")
	}
	return nil, false
}

func consecutive(start netip.AddrPort, count int, source hclfile.Value) ([]address, bool) {
	addresses := make([]address, count)
	ip := start.Addr()
	for i := range addresses {
		if !isUnicast(ip) {
			return nil, source.Check(fmt.Errorf("there are not %d usable addresses from %s; start lower", count, start.Addr()))
		}
		addresses[i] = address{netip.AddrPortFrom(ip, start.Port()), source}
		ip = ip.Next()
	}
	return addresses, true
}

// perNode returns the items of a list that must have one for each node.
func perNode(list hclfile.Value, count int, hint string) ([]hclfile.Value, bool) {
	items, ok := list.List()
	if ok && len(items) != count {
		return nil, list.Check(fmt.Errorf("the block names %s, but the list has %s; give one item for each node, in order%s",
			plural(count, "node"), plural(len(items), "item"), hint))
	}
	return items, ok
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func parseIP(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || !ip.Is4() || !isUnicast(ip) {
		return netip.Addr{}, fmt.Errorf(`%q is not the IPv4 address of a machine; write one such as "10.0.1.1", without leading zeros`, text)
	}
	return ip, nil
}

func isUnicast(ip netip.Addr) bool {
	return ip.IsGlobalUnicast() || ip.IsLoopback() || ip.IsLinkLocalUnicast()
}

// CheckMAC fails for what a site file could not have as one.
func CheckMAC(text string) error {
	_, err := parseMAC(text)
	return err
}

func parseMAC(text string) (net.HardwareAddr, error) {
	mac, err := net.ParseMAC(strings.TrimSpace(text))
	if err != nil || len(mac) != 6 {
		return nil, fmt.Errorf(`%q is not a MAC address; write six bytes, such as "52:54:00:00:00:01"`, text)
	}
	if mac[0]&1 != 0 || bytes.Equal(mac, make([]byte, 6)) {
		return nil, fmt.Errorf("%s is a multicast or empty address, which no interface has; check it for a typing error", mac)
	}
	return mac, nil
}

func checkHostName(name string) error {
	if !hostName.MatchString(name) {
		return fmt.Errorf("%q is not a host name or an IPv4 address; give one in each string", name)
	}
	return nil
}
