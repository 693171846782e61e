package system

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// Mount is a line of fstab. It is environments.Mount without HCL, which the agent does not need.
type Mount struct {
	Path    string `json:"path"`
	Source  string `json:"source"`
	Type    string `json:"type"`
	Options string `json:"options,omitempty"`
}

// SELinux policies know this name.
const swapFile = "/var/swap"

var fstabEscaper = strings.NewReplacer(`\`, `\134`, " ", `\040`)

func configureStorage(r *root, c Config, local Local) {
	const fstab = "/etc/fstab"
	if !local.Again {
		r.create(fstab, 0o644, fmt.Sprintf("UUID=%s / ext4 %s 0 1\n", local.Root, local.MountOptions)+withoutDisks(r.read(fstab)))
	}
	var entries []string
	if local.Scratch != "" {
		r.mkdir("/scratch", 0o755)
		entries = append(entries, fmt.Sprintf("PARTUUID=%s /scratch ext4 %s,x-systemd.makefs 0 0", local.Scratch, local.MountOptions))
		r.write("/etc/tmpfiles.d/deployer-scratch.conf", 0o644, "z /scratch 1777\n")
	}
	if c.Swap > 0 {
		r.owned, entries = append(r.owned, swapFile), append(entries, swapFile+" none swap sw 0 0")
		r.replace(swapFile, func(path string) error { return makeSwap(path, c.Swap) })
	}
	for _, m := range c.Mounts {
		r.mkdir(m.Path, 0o755)
		// With nofail the system comes up, and can say why a mount did not.
		options := cmp.Or(m.Options, "defaults") + ",nofail"
		if server, _, remote := strings.Cut(m.Source, ":/"); remote {
			options += ",_netdev"
			// Given the address, the kernel mounts NFS by itself.
			if _, err := netip.ParseAddr(server); err == nil && strings.HasPrefix(m.Type, "nfs") && !r.has("/sbin/mount.nfs") {
				options = "vers=4.2," + options + ",addr=" + server
			}
		}
		entries = append(entries, fmt.Sprintf("%s %s %s %s 0 0", fstabEscaper.Replace(m.Source), fstabEscaper.Replace(m.Path), m.Type, options))
	}
	r.section(fstab, entries)
}

// withoutDisks drops an image's lines for local disks, which would stall the boot on another machine.
func withoutDisks(fstab string) (kept string) {
	for line := range strings.Lines(withNewline(withoutSection(fstab))) {
		f := strings.Fields(line)
		if len(f) < 3 || strings.HasPrefix(f[0], "#") || f[1] == "/" || f[2] == "swap" {
			continue
		}
		if !strings.HasPrefix(f[0], "/dev/") && !strings.Contains(f[0], "=") {
			kept += line
		}
	}
	return kept
}

// makeSwap does what mkswap does; see union swap_header in Linux.
func makeSwap(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	header := make([]byte, os.Getpagesize())
	pages := size / int64(len(header))
	if err := unix.Fallocate(int(f.Fd()), 0, 0, pages*int64(len(header))); err != nil {
		return errors.Join(fmt.Errorf("%s of swap in the root file system: %w", humanize.IBytes(uint64(size)), err), f.Close(), os.Remove(path))
	}
	const version, lastPage, magic = 1024, 1028, "SWAPSPACE2"
	binary.NativeEndian.PutUint32(header[version:], 1)
	binary.NativeEndian.PutUint32(header[lastPage:], uint32(pages-1))
	copy(header[len(header)-len(magic):], magic)
	_, err = f.Write(header)
	return errors.Join(err, f.Close())
}
