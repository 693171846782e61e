package bootkit

import (
	"debug/elf"
	"maps"
	"path"
	"slices"

	"github.com/deployer-hpc/deployer/images/arch"
)

// platform is what differs between the kits of two architectures.
type platform struct {
	arch     arch.Arch
	program  elf.Machine
	packages []string          // besides the common ones
	config   []string          // that its kernel needs besides
	loaders  map[string]string // the kit's files, and where the packages have them
	signed   map[string]string // the same for the initrd
	grub     string            // its platform for UEFI
	efi      string            // the name by which firmware finds it
}

var (
	x86 = platform{
		arch: arch.X86, program: elf.EM_X86_64, grub: "x86_64-efi", efi: "BOOTX64.EFI", config: []string{"CONFIG_KEXEC_FILE=y"},
		packages: []string{"linux-image-amd64", "grub-pc-bin", "grub-efi-amd64-bin", "shim-signed", "grub-efi-amd64-signed", "busybox-static", "e2fsck-static"},
		loaders: map[string]string{
			BIOSiPXE: "usr/lib/ipxe/undionly.kpxe", UEFIiPXE: "usr/lib/ipxe/snponly.efi",
			Shim: "usr/lib/shim/shimx64.efi.signed", NetGRUB: "usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed",
		},
		signed: map[string]string{"grub/shimx64.efi": "usr/lib/shim/shimx64.efi.signed", "grub/grubx64.efi": "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed"},
	}
	// The tools that make it are still this machine's.
	arm = platform{
		arch: arch.Arm, program: elf.EM_AARCH64, grub: "arm64-efi", efi: "BOOTAA64.EFI",
		packages: []string{"linux-image-arm64:arm64", "grub-efi-arm64-bin:arm64", "busybox-static:arm64", "e2fsck-static:arm64"},
		loaders:  map[string]string{ARMiPXE: "usr/lib/ipxe/ipxe-arm64.efi"},
	}
)

func platformOf(a arch.Arch) platform {
	if a == arch.Arm {
		return arm
	}
	return x86
}

// Path returns where a file of an architecture's kit is, in the directory of the kits.
func Path(dir string, a arch.Arch, name string) string {
	if a == arch.Arm {
		return path.Join(dir, "arm64", name)
	}
	return path.Join(dir, name)
}

func (p platform) files() []string {
	return append(slices.Sorted(maps.Keys(p.loaders)), Kernel, Initrd, ID, Versions)
}
