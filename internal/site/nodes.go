package site

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

const (
	maxNameLength = 64 // Linux's HOST_NAME_MAX
	minRootSize   = 64 << 20
	maxRootSize   = 1 << 50
)

// Node is one machine.
type Node struct {
	Name       string
	MACs       []net.HardwareAddr // at least one
	IP         netip.Addr
	Network    *Network             // the one whose subnet holds IP
	Bond       string               // the mode in which MACs are bonded, if they are
	Interfaces []Interface          // on its other networks
	Properties map[string]cty.Value // strings, numbers and bools
	Firmware   string               // "bios", "uefi", or empty if unknown
	SecureBoot bool
	Arch       arch.Arch // arch.Arm, or empty for x86-64
	Console    string    // the kernel's console= value
	RootSize   int64     // in bytes; 0 for the default
	Disks      []DiskRule
	BMC        BMC
	Scheduler  *Scheduler // nil if users reserve it themselves
}

type nodesBlock struct {
	Set        string           `hcl:"set,label"`
	Range      hcl.Range        `hcl:",def_range"`
	MACs       *hcl.Attribute   `hcl:"macs"`
	FirstIP    *hcl.Attribute   `hcl:"first_ip"`
	IPs        *hcl.Attribute   `hcl:"ips"`
	Properties *hcl.Attribute   `hcl:"properties"`
	Firmware   *hcl.Attribute   `hcl:"firmware"`
	SecureBoot *hcl.Attribute   `hcl:"secure_boot"`
	Arch       *hcl.Attribute   `hcl:"arch"`
	Console    *hcl.Attribute   `hcl:"console"`
	RootSize   *hcl.Attribute   `hcl:"root_size"`
	Bond       *hcl.Attribute   `hcl:"bond"`
	Interfaces []interfaceBlock `hcl:"interface,block"`
	Disks      []diskBlock      `hcl:"disk,block"`
	BMC        *bmcBlock        `hcl:"bmc,block"`
}

func decodeNodes(d *hclfile.Decoder, blocks []nodesBlock, machines []machinesBlock, s *Site) {
	inv := newInventory(d, s)
	for _, b := range blocks {
		b.decode(d, inv)
	}
	for _, b := range machines {
		b.decode(d, inv)
	}
	slices.SortFunc(s.Nodes, func(a, b *Node) int { return nodeset.Compare(a.Name, b.Name) })
}

func (b nodesBlock) decode(d *hclfile.Decoder, inv *inventory) {
	names, err := expandNames(b.Set)
	if err != nil {
		d.Report(b.Range, "Invalid node names", err.Error())
		return
	}
	common := b.decodeCommon(d)
	macs, macsOK := perNode(d.Required(b.MACs, b.Range, `macs = ["52:54:00:00:00:01"]`), len(names),
		`, and an inner list for a node with several interfaces: [["MAC", "MAC"], ...]`)
	ips, ipsOK := decodeAddresses(d, b.Range, b.FirstIP, b.IPs, len(names), parseNodeIP)
	if b.BMC == nil {
		d.Report(b.Range, "Missing bmc block", "add a bmc block with first_ip or ips, username and password_file")
		return
	}
	common.BMC = b.BMC.decodeLogin(d, inv.passwordFiles)
	bmcs, bmcsOK := b.BMC.decodeAddresses(d, len(names), common.BMC.Redfish)
	if !macsOK || !ipsOK || !bmcsOK {
		return
	}
	var nodes []*Node
	for i, name := range names {
		n := common
		n.Name, nodes = name, append(nodes, &n)
		if inv.add(&n, b.Range) {
			n.MACs = inv.claimMACs(&n, macs[i])
			inv.assignIP(&n, ips[i])
			inv.assignBMC(&n, bmcs[i])
		}
	}
	for _, block := range b.Interfaces {
		block.decode(d, inv, nodes)
	}
}

func parseNodeIP(text string) (netip.AddrPort, error) {
	ip, err := parseIP(text)
	return netip.AddrPortFrom(ip, 0), err
}

func expandNames(set string) ([]string, error) {
	names, err := nodeset.ExpandInOrder(set)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		// Resolvers take a name of only digits and dots for an address.
		if len(name) > maxNameLength || !hostName.MatchString(name) || strings.Trim(name, "0123456789.") == "" {
			return nil, fmt.Errorf("%q cannot be a host name; use up to %d letters, digits and inner '-' or '.', with at least one letter",
				name, maxNameLength)
		}
	}
	return names, nil
}

// decodeCommon returns what all the nodes of the block share.
func (b nodesBlock) decodeCommon(d *hclfile.Decoder) Node {
	n := Node{Properties: decodeProperties(d.Optional(b.Properties))}
	processor := d.Optional(b.Arch)
	if a, _ := hclfile.Parsed(processor, arch.Parse); a == arch.Arm {
		n.Arch = a
	} else if a == arch.Power {
		processor.Check(errors.New("only x86_64 and aarch64 nodes can be booted"))
	}
	n.Console = DefaultConsole(n.Arch)
	n.Firmware, _ = d.Optional(b.Firmware).Text(checkFirmware)
	secure := d.Optional(b.SecureBoot)
	if on := secure.Bool(); on != nil {
		n.SecureBoot = *on
	}
	if n.SecureBoot && (n.Firmware == "bios" || n.Arch != "") {
		secure.Check(errors.New("it needs UEFI on x86-64"))
	}
	n.Bond = decodeBond(d.Optional(b.Bond))
	n.RootSize, _ = hclfile.Parsed(d.Optional(b.RootSize), parseRootSize)
	if console, ok := d.Optional(b.Console).Text(checkConsole); ok {
		n.Console = console
	}
	for _, disk := range b.Disks {
		n.Disks = append(n.Disks, disk.decode(d))
	}
	return n
}

// DefaultConsole is the first serial port.
func DefaultConsole(a arch.Arch) string {
	if a == arch.Arm {
		return "ttyAMA0,115200"
	}
	return "ttyS0,115200"
}

// Switch tells nodes on different switches apart, by their property "switch".
func (n *Node) Switch() string {
	if value, ok := n.Properties["switch"]; ok {
		return value.GoString()
	}
	return ""
}

func decodeProperties(v hclfile.Value) map[string]cty.Value {
	properties := map[string]cty.Value{}
	for _, entry := range v.Map() {
		switch value, _ := entry.Value.Raw(); {
		case !hclsyntax.ValidIdentifier(entry.Key):
			entry.Value.Check(fmt.Errorf("%q cannot name a property; use letters, digits and '_', starting with a letter", entry.Key))
		case !value.Type().IsPrimitiveType():
			entry.Value.Check(fmt.Errorf("property %s is a list or a map; use a string, a number or a bool", entry.Key))
		case value.Type() == cty.Number && value.AsBigFloat().IsInf():
			entry.Value.Check(fmt.Errorf("property %s is infinite; use an ordinary number", entry.Key))
		default:
			properties[entry.Key] = value
		}
	}
	return properties
}

func checkFirmware(firmware string) error {
	if firmware != "" && firmware != "bios" && firmware != "uefi" {
		return fmt.Errorf(`unknown firmware %q; use "bios" or "uefi"`, firmware)
	}
	return nil
}

// The device, then the speed, parity, bits and flow control.
var consolePattern = regexp.MustCompile(`^(tty[A-Za-z]{0,8}|hvc)[0-9]{1,3}(,[0-9]{3,7}([noe]([5-8]r?)?)?)?$`)

func checkConsole(console string) error {
	if !consolePattern.MatchString(console) {
		return fmt.Errorf(`%q is not a kernel console; write one such as "ttyS1,115200n8" or "tty0"`, console)
	}
	return nil
}

func parseRootSize(text string) (int64, error) {
	size, err := usertext.Size(text)
	if err != nil {
		return 0, err
	}
	if size < minRootSize || size > maxRootSize {
		return 0, fmt.Errorf("%s is out of range; use %s to %s", text, humanize.IBytes(minRootSize), humanize.IBytes(maxRootSize))
	}
	return size, nil
}
