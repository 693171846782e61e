// Package bootkit builds what a node boots from the network: iPXE, a Debian
// kernel, and an initrd with drivers, firmware, GRUB and the agent.
package bootkit

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/build/cache"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
)

// The files of a kit.
const (
	Kernel   = "kernel"
	Initrd   = "initrd"
	ID       = "id" // of the initrd's files
	BIOSiPXE = "undionly.kpxe"
	UEFIiPXE = "snponly.efi"
	Shim     = "shimx64.efi"
	NetGRUB  = "grubx64.efi"
	ARMiPXE  = "ipxe.efi"
	Versions = "versions.txt" // of the packages that it came from
)

const (
	// revision changes whenever the same packages would give a different kit.
	revision = "3"
	cacheAge = 7 * 24 * time.Hour
)

// Options say how to build a kit.
type Options struct {
	Arch                   arch.Arch // x86-64 by default
	Agent                  string    // the path of the static agent
	CacheDir               string    // empty for no cache
	Mirror, SecurityMirror string    // empty for Debian's own
	Fresh                  bool      // fetch the packages again, whatever the cache holds
	Progress               func(step string)
	Log                    io.Writer // the tools' output; may be nil
}

// Build writes a kit to dir, without root. A file that is being served stays whole.
func Build(ctx context.Context, dir string, opts Options) error {
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	if opts.Log == nil {
		opts.Log = io.Discard
	}
	p, dir := platformOf(opts.Arch), Path(dir, opts.Arch, "")
	agent, err := readAgent(opts.Agent, p)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	spec := apt.Bootstrap{Suite: suite, Mirror: opts.Mirror, SecurityMirror: opts.SecurityMirror, Packages: slices.Concat(packages, p.packages)}
	if p.arch == arch.Arm {
		spec.Architectures = "amd64,arm64"
	}
	f, err := cache.New(opts.CacheDir, "bootkit", cacheAge).Open(ctx, append(spec.Key(), revision), opts.Fresh,
		func(w io.Writer) error { return writeBase(ctx, w, spec, opts) })
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}

	opts.Progress("adding the agent")
	base, err := zip.NewReader(f, info.Size())
	if err == nil {
		err = install(dir, base, agent, p)
	}
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, zip.ErrChecksum) {
		return fmt.Errorf("the cached boot kit is damaged: %w; remove %s", err, f.Name())
	}
	return err
}

// complete returns the files of a kit.
func complete(base fs.FS, agent []byte) (map[string][]byte, error) {
	kit, packed := map[string][]byte{}, initrd.Files{initrd.Agent: agent}
	if err := fs.WalkDir(base, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if inner, ok := strings.CutPrefix(name, initrdDir+"/"); ok {
			packed[inner], err = fs.ReadFile(base, name)
		} else {
			kit[name], err = fs.ReadFile(base, name)
		}
		return err
	}); err != nil {
		return nil, err
	}
	kit[ID] = []byte(packed.Seal())
	// This is for the agent. Modules and firmware stay compressed, and a node unpacks only those that it needs.
	var archive bytes.Buffer
	encoder, err := zstd.NewWriter(&archive, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return nil, err
	}
	err = errors.Join(packed.WriteCPIO(encoder), encoder.Close())
	kit[Initrd] = archive.Bytes()
	return kit, err
}

// install writes every file before it replaces any, so that a full disk cannot
// leave a kernel with another's modules.
func install(dir string, base fs.FS, agent []byte, p platform) error {
	kit, err := complete(base, agent)
	if err != nil {
		return err
	}
	var written []*renameio.PendingFile
	for _, name := range p.files() {
		f, err := renameio.NewPendingFile(filepath.Join(dir, name), renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644))
		if err != nil {
			return err
		}
		defer func() { _ = f.Cleanup() }()
		if len(kit[name]) == 0 {
			return fmt.Errorf("%w: it has no %s", zip.ErrFormat, name)
		}
		if _, err := f.Write(kit[name]); err != nil {
			return err
		}
		written = append(written, f)
	}
	for _, f := range written {
		if err := f.CloseAtomicallyReplace(); err != nil {
			return err
		}
	}
	return nil
}

// Check reports whether dir holds a complete kit for x86-64, and for more architectures.
func Check(dir string, more ...arch.Arch) error {
	var names []string
	for _, a := range append(more, arch.X86) {
		for _, name := range platformOf(a).files() {
			names = append(names, Path("", a, name))
		}
	}
	for _, name := range names {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("checking the boot kit: %w", err)
		}
		if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			return fmt.Errorf("the boot kit in %s has no %s; run `deployer kit build`", dir, name)
		}
	}
	return nil
}
