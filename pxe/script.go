package pxe

import (
	"fmt"
	"hash/crc32"
	"net"
	"slices"
	"strings"
)

const downloadTries = 5

// A timeout counts from the last progress. "exit 1" makes firmware try its
// next boot device, where "exit 0" leaves UEFI in its menu.
const scriptFormat = `#!ipxe
set tries:int32 0
:retry
kernel --timeout 30000 %s %s || goto failed
initrd --timeout 30000 %s || goto failed
boot ||
:failed
imgfree
inc tries
iseq ${tries} %d && exit 1 ||
sleep %d
goto retry
`

// script returns the iPXE script for the interface with mac.
func (c Config) script(mac net.HardwareAddr, spec Spec) (string, error) {
	for i, word := range spec.Cmdline {
		if !isText(word) {
			// By position, since the word may be a secret.
			return "", fmt.Errorf(`iPXE would interpret kernel parameter %d; use printable ASCII without spaces, "\", "${" or a leading "#", and no lone ";", "&&" or "||"`, i+1)
		}
	}
	cmdline := append(slices.Clone(spec.Cmdline),
		"initrd="+fileInitrd,     // the EFI stub asks iPXE for it by name; ignored under BIOS
		"BOOTIF=01-"+dashed(mac)) // PXELINUX's convention; 01 is Ethernet
	// Machines that failed together should not come back together.
	pause := 1 + crc32.ChecksumIEEE(mac)%4
	return fmt.Sprintf(scriptFormat,
		c.url(mac, fileKernel), strings.Join(cmdline, " "), c.url(mac, fileInitrd), downloadTries, pause), nil
}

// isText reports whether iPXE, which has no quoting, passes word on unchanged.
func isText(word string) bool {
	switch word {
	case "", ";", "&&", "||":
		return false
	}
	return word[0] != '#' && !strings.Contains(word, "${") &&
		!strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' })
}
