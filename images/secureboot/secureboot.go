// Package secureboot says whether, and through which loaders, an image can boot under UEFI Secure Boot.
package secureboot

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/tree"
)

// Where Debian, Ubuntu and Enterprise Linux keep their signed loaders.
var (
	Shims = []string{"usr/lib/shim/shimx64.efi.signed.latest", "usr/lib/shim/shimx64.efi.signed", "boot/efi/EFI/*/shimx64.efi"}
	GRUBs = []string{"usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed", "boot/efi/EFI/*/grubx64.efi"}
)

// Vendors are the directories under EFI/ in which a signed GRUB may look for its configuration.
var Vendors = []string{"BOOT", "debian", "ubuntu", "centos", "rocky", "redhat", "almalinux"}

// Check fails for an image that firmware is sure to refuse. Whether a signature is good, only firmware can say.
func Check(image *images.Reader) error {
	const maxKernel = 256 << 20
	name := image.Manifest.System.Kernel
	f := image.Find(name[1:])
	if f != nil && f.Type == tree.HardLink {
		f = image.Find(f.Link)
	}
	if f == nil {
		return fmt.Errorf("the image has no %s", name)
	}
	kernel, err := io.ReadAll(io.LimitReader(image.Content(*f), maxKernel))
	if err != nil {
		return err
	}
	has := func(patterns []string) bool {
		return slices.ContainsFunc(image.Files, func(f images.File) bool {
			return f.Type == tree.File && slices.ContainsFunc(patterns, func(p string) bool { ok, _ := path.Match(p, f.Path); return ok })
		})
	}
	switch signed := signatures(kernel); {
	case len(signed) == 0:
		return fmt.Errorf("the kernel %s is not signed; use the distribution's own, or other nodes", name)
	case !bytes.Contains(signed, []byte("Debian Secure Boot")) && (!has(Shims) || !has(GRUBs)):
		return fmt.Errorf(`the kernel %s is not Debian's, so the image needs its own loaders: add the packages "shim-x64" and "grub2-efi-x64", or on Ubuntu "shim-signed" and "grub-efi-amd64-signed"`, name)
	}
	return nil
}

// signatures returns the certificate table of a PE32+ file. debug/pe is not meant for files that users bring.
func signatures(file []byte) []byte {
	word := func(at int64) int64 {
		if at+4 > int64(len(file)) {
			return 0
		}
		return int64(binary.LittleEndian.Uint32(file[at:]))
	}
	const headerOffset, magic, certificateTable = 0x3c, 'P' | 'E'<<8, 24 + 112 + 4*8
	header := word(headerOffset)
	start, size := word(header+certificateTable), word(header+certificateTable+4)
	if word(header) != magic || start+size > int64(len(file)) {
		return nil
	}
	return file[start : start+size]
}
