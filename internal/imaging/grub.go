package imaging

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"text/template"
	"uuid"

	"github.com/deployer-hpc/deployer/images/secureboot"
	"github.com/deployer-hpc/deployer/images/tree"
)

// BootEntry is what a disk boots.
type BootEntry struct {
	Root   uuid.UUID
	System tree.System
	Params []string
	Signed *Signed // for Secure Boot
}

// Signed are loaders that take the place of the boot kit's GRUB for UEFI.
type Signed struct{ Shim, GRUB []byte }

// Cmdline is the kernel's command line, the same through GRUB and kexec.
func (e BootEntry) Cmdline() []string {
	// systemd would otherwise mount partitions by their type, the ESP among them.
	return append([]string{"root=UUID=" + e.Root.String(), "ro", "rootflags=" + MountOptions, "systemd.gpt_auto=0"}, e.Params...)
}

//go:embed grub.cfg
var grubConfig string

// grubQuote makes s one literal word. GRUB itself puts double quotes back
// around a kernel parameter that holds a space.
func grubQuote(s string) string {
	return "'" + strings.NewReplacer(`'`, `'\''`, `"`, "").Replace(s) + "'"
}

// InstallGRUB makes the disk boot under UEFI, and on x86-64 under BIOS too. The loaders
// are those of the boot kit's grub/, or entry's signed ones, and read grub/grub.cfg on the ESP.
func (d *Disk) InstallGRUB(kit fs.FS, entry BootEntry) error {
	var config bytes.Buffer
	tmpl := template.Must(template.New("").Funcs(template.FuncMap{"quote": grubQuote}).Parse(grubConfig))
	if err := tmpl.Execute(&config, entry); err != nil {
		return err
	}
	loader, x86 := "BOOTAA64.EFI", runtime.GOARCH == "amd64"
	if x86 {
		loader = "BOOTX64.EFI"
	}
	efi, err := fs.ReadFile(kit, "grub/"+loader)
	if err != nil {
		return err
	}
	files := map[string][]byte{"/EFI/BOOT/" + loader: efi}
	if s := entry.Signed; s != nil {
		files["/EFI/BOOT/BOOTX64.EFI"], files["/EFI/BOOT/grubx64.efi"] = s.Shim, s.GRUB
		for _, vendor := range secureboot.Vendors {
			files["/EFI/"+vendor+"/grub.cfg"] = config.Bytes()
		}
	}
	if err := d.writeESP(config.Bytes(), files); err != nil {
		return fmt.Errorf("%s: EFI partition: %w", d.name, err)
	}
	if d.sector == 512 && x86 { // a BIOS boots no other kind
		if err := d.installBIOS(kit); err != nil {
			return err
		}
	}
	return d.file.Sync()
}

// installBIOS does what grub-bios-setup does. The offsets are those of GRUB's include/grub/i386/pc/boot.h.
func (d *Disk) installBIOS(kit fs.FS) error {
	const (
		kernelSector = 0x5c  // in boot.img: where core.img starts
		driveCheck   = 0x66  // in boot.img: a jump over the fix for a BIOS that passes the wrong drive
		codeSize     = 440   // the disk signature and partition table follow
		blockList    = 0x1f4 // in core.img's first sector: where its others start
	)
	boot, err := fs.ReadFile(kit, "grub/boot.img")
	if err != nil {
		return err
	}
	core, err := fs.ReadFile(kit, "grub/core.img")
	if err != nil {
		return err
	}
	if len(boot) != 512 || len(core) < 512 || int64(len(core)) > biosBootRegion.size {
		return errors.New("the boot kit's GRUB is damaged; run `deployer kit build --fresh`")
	}
	first := uint64(biosBootRegion.start / 512)
	binary.LittleEndian.PutUint64(boot[kernelSector:], first)
	copy(boot[driveCheck:], "\x90\x90")
	binary.LittleEndian.PutUint64(core[blockList:], first+1)
	if _, err := d.file.WriteAt(core, biosBootRegion.start); err != nil {
		return err
	}
	_, err = d.file.WriteAt(boot[:codeSize], 0)
	return err
}
