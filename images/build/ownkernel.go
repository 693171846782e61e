package build

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// ownKernel is an OwnKernel whose files were found.
type ownKernel struct {
	version    string
	hasModules bool
	uploads    []*upload
}

func findOwnKernel(own OwnKernel) (*ownKernel, error) {
	version, err := kernelVersion(own.Image)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", own.Image, err)
	}
	k := &ownKernel{version: version, hasModules: own.Modules != ""}
	files := []File{{Path: "/boot/vmlinuz-" + version, Source: own.Image, Mode: 0o644}}
	if own.Initrd != "" {
		files = append(files, File{Path: "/boot/initrd.img-" + version, Source: own.Initrd, Mode: 0o644})
	}
	if own.Modules != "" {
		dirs := []string{filepath.Join(own.Modules, "lib/modules", version), filepath.Join(own.Modules, version)}
		if filepath.Base(own.Modules) == version {
			dirs = append(dirs, own.Modules)
		}
		i := slices.IndexFunc(dirs, func(dir string) bool { _, err := os.Stat(dir); return err == nil })
		if i < 0 {
			return nil, fmt.Errorf("%s has no modules of kernel %s; run `make modules_install INSTALL_MOD_PATH=%[1]s`", own.Modules, version)
		}
		files = append(files, File{Path: "/lib/modules/" + version, Source: dirs[i]})
	}
	for _, f := range files {
		u, err := findUpload(f)
		if err != nil {
			return nil, err
		}
		k.uploads = append(k.uploads, u)
	}
	return k, nil
}

func (k *ownKernel) id() (id string) {
	for _, u := range k.uploads {
		id += u.id
	}
	return id
}

// kernelVersion reads the setup header of a bzImage (Documentation/arch/x86/boot.rst).
func kernelVersion(path string) (string, error) {
	const magic, versionPointer, setup = 0x202, 0x20e, 0x200
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head := make([]byte, setup+1<<16+64)
	if _, err := io.ReadAtLeast(f, head, versionPointer+2); err == nil && bytes.HasPrefix(head[magic:], []byte("HdrS")) {
		if version := versionPattern.Find(head[setup+int(binary.LittleEndian.Uint16(head[versionPointer:])):]); version != nil {
			return string(version), nil
		}
	}
	return "", errors.New("it is not a Linux kernel that can boot; give arch/x86/boot/bzImage of your build, not vmlinux")
}

func (b *builder) installOwnKernel() error {
	k := b.kernel
	if k == nil {
		return nil
	}
	modules, config := "lib/modules/"+k.version, "boot/config-"+k.version
	b.archive.Remove("boot/initrd.img-" + k.version)
	b.archive.Remove("boot/initramfs-" + k.version + ".img")
	if k.hasModules {
		b.archive.Remove(modules)
	}
	for _, u := range k.uploads {
		if err := b.put(u); err != nil {
			return err
		}
	}
	// The initrd tools want these even of a kernel that has everything built in.
	for name, content := range map[string]string{modules + "/modules.order": "", modules + "/modules.builtin": "", config: "CONFIG_RD_GZIP=y\n"} {
		if !b.archive.Has(name) {
			if err := b.archive.Put(plainFile(name), []byte(content)); err != nil {
				return err
			}
		}
	}
	return nil
}
