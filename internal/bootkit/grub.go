package bootkit

import (
	"context"
	"slices"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
)

// grubPrefix is where GRUB finds grub.cfg: the second partition of the disk that it was loaded from.
const grubPrefix = "(,gpt2)/grub"

// grubModules are built in, as a node's disk has none to load.
var grubModules = []string{
	"part_gpt", "fat", "ext2", "normal", "linux", "search", "search_fs_uuid", "regexp", "test", "echo",
	"serial", "terminal", "configfile", "gzio", "sleep", "reboot",
}

// addGRUB adds the boot loaders that the agent writes to a node's disk.
func (u unpacked) addGRUB(ctx context.Context, files initrd.Files) (err error) {
	if files["grub/"+u.efi], err = u.grubImage(ctx, u.grub, "efi_gop"); err != nil || u.arch != arch.X86 {
		return err
	}
	if files["grub/boot.img"], err = u.read("usr/lib/grub/i386-pc/boot.img"); err != nil {
		return err
	}
	// grub-mkimage itself refuses a core.img that is too large for a BIOS to load.
	files["grub/core.img"], err = u.grubImage(ctx, "i386-pc", "biosdisk")
	return err
}

func (u unpacked) grubImage(ctx context.Context, platform string, modules ...string) ([]byte, error) {
	image := "grub-" + platform + ".img"
	flags := []string{
		"--format", platform, "--directory", u.path("usr/lib/grub/" + platform),
		"--prefix", grubPrefix, "--output", u.path(image),
	}
	if _, err := u.tool(ctx, "usr/bin/grub-mkimage", slices.Concat(flags, grubModules, modules)...); err != nil {
		return nil, err
	}
	return u.read(image)
}
