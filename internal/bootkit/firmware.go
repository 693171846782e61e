package bootkit

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
)

// undeclaredFirmware is what drivers ask for without saying so in their modinfo.
var undeclaredFirmware = []string{"cxgb4/t?-config.txt", "cxgb4/aq1202_fw.cld", "cxgb4/bcm8483.bin"}

// addFirmware adds the files that the modules name, as far as the packages have them.
func (u unpacked) addFirmware(ctx context.Context, files initrd.Files, modules []string) error {
	named, err := u.tool(ctx, "usr/sbin/modinfo", append([]string{"--field=firmware"}, modules...)...)
	if err != nil {
		return err
	}
	return compressFirmware(files, os.DirFS(u.path("usr/lib/firmware")), slices.Concat(strings.Fields(string(named)), undeclaredFirmware))
}

func compressFirmware(files initrd.Files, firmware fs.FS, patterns []string) error {
	// The kernel refuses a frame that does not state its size, as a single segment always does.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithSingleSegment(true), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	for _, pattern := range patterns {
		names, err := fs.Glob(firmware, pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			data, err := fs.ReadFile(firmware, name)
			if err != nil {
				return err
			}
			files[path.Join("lib/firmware", name+".zst")] = encoder.EncodeAll(data, nil)
		}
	}
	return nil
}
