package agent

import (
	"errors"
	"io/fs"
	"os"

	"github.com/deployer-hpc/deployer/images/secureboot"
	"github.com/deployer-hpc/deployer/internal/imaging"
)

// signedLoaders returns those of the system at dir, which alone trust its kernels, or else the boot kit's.
func (a *Agent) signedLoaders(dir string) (*imaging.Signed, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	first := func(patterns []string) []byte {
		for _, pattern := range patterns {
			names, _ := fs.Glob(root.FS(), pattern)
			for _, name := range names {
				if content, err := root.ReadFile(name); err == nil {
					return content
				}
			}
		}
		return nil
	}
	if own := (&imaging.Signed{Shim: first(secureboot.Shims), GRUB: first(secureboot.GRUBs)}); own.Shim != nil && own.GRUB != nil {
		return own, nil
	}
	shim, err := fs.ReadFile(a.Kit, "grub/shimx64.efi")
	grub, failure := fs.ReadFile(a.Kit, "grub/grubx64.efi")
	return &imaging.Signed{Shim: shim, GRUB: grub}, errors.Join(err, failure)
}
