// Package pxe boots x86-64 and arm64 machines over one network. Firmware gets iPXE by
// DHCP and TFTP or HTTP; iPXE gets a script, a kernel and an initrd over HTTP.
// A Booter decides which machines boot, and with what command line.
package pxe

import (
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
)

// Machine is a known machine.
type Machine struct {
	Name string
	Addr netip.Addr
	// Boot is what to boot. With nil the machine gets a lease but no boot
	// file, so that its firmware goes on to the disk.
	Boot *Spec
	// SecureBoot says that it runs only signed programs, which its requests do not show.
	SecureBoot bool
	// Arm has it served from the directory arm64 of Config.Files: ipxe.efi, kernel and initrd.
	Arm bool
}

// Spec says how to start the kernel.
type Spec struct {
	// Cmdline holds the kernel's parameters. The server adds initrd= and BOOTIF=.
	Cmdline []string
}

// Booter answers "what should this machine boot?". Its methods are called
// concurrently, and a client waits while they run.
type Booter interface {
	// Machine returns the machine that has mac. Unknown ones get no answer
	// at all. It is called for every request, and must have no side effects.
	Machine(mac net.HardwareAddr) (Machine, bool)
	// Knock tells of an unknown machine whose firmware wants to boot. Machine is then asked again.
	Knock(mac net.HardwareAddr, firmware Firmware, arm bool)
	// Saw reports progress, before the machine can act on what it got.
	// One boot may pass a stage several times.
	Saw(Event)
}

// Event is a machine passing a stage of its boot.
type Event struct {
	MAC      net.HardwareAddr
	Stage    Stage
	Firmware Firmware // set at StageDHCP only
}

// Stage is a step of a network boot.
type Stage int

// The stages, in order.
const (
	StageDHCP   Stage = iota + 1 // firmware or iPXE got a lease with a boot file
	StageScript                  // the script was sent in full
	StageKernel                  // so was the kernel
	StageInitrd                  // and the initrd
)

func (s Stage) String() string {
	switch s {
	case StageDHCP:
		return "dhcp"
	case StageScript:
		return "script"
	case StageKernel:
		return "kernel"
	case StageInitrd:
		return "initrd"
	}
	return fmt.Sprintf("Stage(%d)", int(s))
}

// Firmware is the way a machine boots.
type Firmware string

// The firmwares.
const (
	BIOS Firmware = "bios"
	UEFI Firmware = "uefi"
)

// The names in Config.Files.
const (
	fileBIOS   = "undionly.kpxe"
	fileUEFI   = "snponly.efi"
	fileARM    = "ipxe.efi"
	armDir     = "arm64/"
	fileKernel = "kernel"
	fileInitrd = "initrd"
)

// Config describes the network to serve.
type Config struct {
	Interface string
	Addr      netip.Addr // the server's, on Interface
	Subnet    netip.Prefix
	Gateway   netip.Addr // optional
	DNS       []netip.Addr
	// Proxy leaves addresses to another DHCP server.
	Proxy bool
	// Relayed are other subnets, whose routers pass requests on to Addr.
	Relayed  []Relayed
	HTTPPort int // zero picks a free one
	// Files holds undionly.kpxe, snponly.efi, shimx64.efi, grubx64.efi, kernel and initrd.
	// They are opened at each request, so they can be replaced.
	Files  fs.FS
	Booter Booter
	Log    *slog.Logger // optional
}

// Relayed is a subnet that the server is not on. The fields are as in Config.
type Relayed struct {
	Subnet  netip.Prefix
	Gateway netip.Addr
	DNS     []netip.Addr
	Proxy   bool
}

// around returns the configuration as it is for the subnet of an address, and whether that is a relayed one.
func (c Config) around(addr netip.Addr) (Config, bool) {
	for _, r := range c.Relayed {
		if r.Subnet.Contains(addr) {
			c.Subnet, c.Gateway, c.DNS, c.Proxy = r.Subnet, r.Gateway, r.DNS, r.Proxy
			return c, true
		}
	}
	return c, false
}

func (m Machine) dir() string {
	if m.Arm {
		return armDir
	}
	return ""
}
