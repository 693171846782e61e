package bootkit

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
)

// neededConfig is what the agent relies on in the kernel.
var neededConfig = []string{
	"CONFIG_DEVTMPFS=y", "CONFIG_FW_LOADER_COMPRESS_ZSTD=y", "CONFIG_MODULE_DECOMPRESS=y", "CONFIG_RD_ZSTD=y",
}

// initrdDir is where the base has the files of the initrd.
const initrdDir = "initrd.d"

// writeBase writes a zip of all that the kit takes from packages.
func writeBase(ctx context.Context, w io.Writer, spec apt.Bootstrap, opts Options) (err error) {
	temp, err := os.MkdirTemp("", "deployer-kit-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a writable directory", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(temp)) }()
	dir, err := filepath.Abs(filepath.Join(temp, "packages"))
	if err != nil {
		return err
	}

	u := unpacked{dir, opts.Log, platformOf(opts.Arch)}
	opts.Progress("fetching the kernel, firmware and boot loaders from Debian " + suite)
	if err := u.extract(ctx, spec); err != nil {
		return err
	}
	opts.Progress("choosing drivers and firmware")
	kit, err := u.kit(ctx)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(kit)) {
		f, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err != nil {
			return err
		}
		if _, err := f.Write(kit[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (u unpacked) kit(ctx context.Context) (initrd.Files, error) {
	version, err := u.kernelVersion()
	if err != nil {
		return nil, err
	}
	kit, files := initrd.Files{}, initrd.Files{}
	kernel := map[string]string{Kernel: "boot/vmlinuz-" + version}
	rescue := map[string]string{initrd.BusyBox: "usr/bin/busybox", "sbin/e2fsck": "usr/sbin/e2fsck.static"}
	if err := errors.Join(u.take(kit, kernel, u.loaders), u.take(files, kernel, u.signed, rescue)); err != nil {
		return nil, err
	}
	if kit[Versions], err = u.versions(); err != nil {
		return nil, err
	}
	modules, err := u.addModules(ctx, files, version)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(u.addFirmware(ctx, files, modules), u.addGRUB(ctx, files)); err != nil {
		return nil, err
	}
	for name, content := range files {
		kit[initrdDir+"/"+name] = content
	}
	return kit, nil
}

// take copies files, by maps from their new names to those in the packages.
func (u unpacked) take(into initrd.Files, lists ...map[string]string) (err error) {
	for _, list := range lists {
		for name, source := range list {
			if into[name], err = u.read(source); err != nil {
				return err
			}
		}
	}
	return nil
}

// kernelVersion returns the version of the one kernel, once it is known to suit the agent.
func (u unpacked) kernelVersion() (string, error) {
	kernels, err := os.ReadDir(u.path(modulesDir))
	if err != nil {
		return "", err
	}
	if len(kernels) != 1 {
		return "", fmt.Errorf("the packages hold %d kernels instead of one; check the mirror", len(kernels))
	}
	version := kernels[0].Name()
	config, err := u.read("boot/config-" + version)
	if err != nil {
		return "", err
	}
	lines := strings.Split(string(config), "\n")
	for _, setting := range slices.Concat(neededConfig, u.config) {
		if !slices.Contains(lines, setting) {
			return "", fmt.Errorf("kernel %s lacks %s, which the agent needs; check that the mirror has Debian's own kernel", version, setting)
		}
	}
	return version, nil
}
