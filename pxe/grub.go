package pxe

import (
	"fmt"
	"net"
	"strings"
)

// Under Secure Boot firmware will not run iPXE. It gets Debian's shim by TFTP, which asks
// for fileGRUB beside itself, which asks for grubConfig and is sent on to HTTP.
const (
	fileShim   = "shimx64.efi"
	fileGRUB   = "grubx64.efi"
	grubConfig = "grub/grub.cfg"

	fileGRUBScript = "grub.cfg"
)

func (c Config) grubPath(mac, name string) string {
	return fmt.Sprintf("(http,%s:%d)/boot/%s/%s", c.Addr, c.HTTPPort, mac, name)
}

func (c Config) grubRedirect() string {
	return fmt.Sprintf("source %q\nexit 1\n", c.grubPath("$net_default_mac", fileGRUBScript))
}

func (c Config) grubScript(mac net.HardwareAddr, spec Spec) string {
	var words strings.Builder
	for _, word := range spec.Cmdline {
		fmt.Fprintf(&words, " '%s'", strings.ReplaceAll(word, "'", `'\''`))
	}
	return fmt.Sprintf("linux %s%s BOOTIF=01-%s\ninitrd %s\nboot\n", c.grubPath(dashed(mac), fileKernel), &words, dashed(mac), c.grubPath(dashed(mac), fileInitrd))
}
