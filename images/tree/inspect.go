package tree

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images/arch"
)

// A tree says these things of itself with symbolic links, which can be read without any content.
const (
	KernelLink = "etc/deployer/kernel" // to the kernel that is to boot, if not the newest
	ArchLink   = "etc/deployer/arch"   // its target is the name of the arch.Arch that the tree needs
)

// System says how a tree boots.
type System struct {
	// Kernel and Initrd are the absolute paths, free of symbolic links, of the
	// kernel of KernelLink, or else the newest that has an initrd.
	Kernel        string `json:"kernel"`
	Initrd        string `json:"initrd"`
	KernelVersion string `json:"kernel_version"`
	// Kernels holds every /boot/vmlinuz-* path, oldest first.
	Kernels []string  `json:"kernels"`
	Arch    arch.Arch `json:"arch,omitempty"`
}

// Inspect finds the kernel in a tree's entries, and checks that a node could
// boot the tree and be reached over SSH.
func Inspect(entries []Entry) (System, error) {
	a := NewArchive()
	for _, e := range entries {
		if err := a.add(e, &inode{}); err != nil {
			return System{}, entryError(e.Path, err)
		}
	}

	system := a.findKernel()
	if link, ok := a.Lstat(ArchLink); ok {
		var err error
		if system.Arch, err = arch.Parse(link.Link); err != nil {
			return System{}, entryError(ArchLink, err)
		}
	}
	var missing []string
	lack := func(what, packages string) { missing = append(missing, what+": add "+packages+" to `packages`") }
	if len(system.Kernels) == 0 {
		lack("a kernel (/boot/vmlinuz-VERSION)", `"linux-image-amd64" (Enterprise Linux: "kernel")`)
	}
	if system.Initrd == "" {
		lack("an initrd (/boot/initrd.img-VERSION or /boot/initramfs-VERSION.img)", `"initramfs-tools" (Enterprise Linux: "dracut")`)
	}
	if path.Base(a.firstFile("sbin/init", "usr/sbin/init")) != "systemd" {
		lack("an init (/sbin/init, leading to systemd)", `"systemd-sysv" (Enterprise Linux: "systemd")`)
	}
	if a.firstFile("usr/sbin/sshd", "usr/bin/sshd", "sbin/sshd") == "" {
		lack("sshd", `"openssh-server"`)
	}
	if a.firstFile("usr/lib/systemd/systemd-networkd", "lib/systemd/systemd-networkd", "usr/sbin/NetworkManager", "usr/sbin/ifup", "sbin/ifup") == "" {
		lack("systemd-networkd, NetworkManager or ifupdown", `"systemd" (Enterprise Linux: "NetworkManager")`)
	}
	if len(missing) > 0 {
		return System{}, fmt.Errorf("the image cannot run on a node; it lacks\n  %s", strings.Join(missing, "\n  "))
	}
	return system, nil
}

// Kernel is a /boot/vmlinuz-VERSION, by absolute paths that are free of symbolic links.
type Kernel struct {
	Version, Path string
	Initrd        string // empty if it has none
}

// Kernels returns the tree's kernels, oldest first.
func (a *Archive) Kernels() (kernels []Kernel) {
	for _, name := range slices.SortedStableFunc(slices.Values(a.Names("boot")), compareVersions) {
		version, ok := strings.CutPrefix(name, "vmlinuz-")
		if kernel := a.firstFile("boot/" + name); ok && kernel != "" {
			kernels = append(kernels, Kernel{version, kernel, a.firstFile("boot/initrd.img-"+version, "boot/initramfs-"+version+".img")})
		}
	}
	return kernels
}

func (a *Archive) findKernel() (system System) {
	chosen := a.firstFile(KernelLink)
	for _, k := range a.Kernels() {
		system.Kernels = append(system.Kernels, "/boot/vmlinuz-"+k.Version)
		if k.Initrd != "" && (chosen == "" || system.Kernel != chosen) {
			system.Kernel, system.Initrd, system.KernelVersion = k.Path, k.Initrd, k.Version
		}
	}
	return system
}

// Has tells whether any of the names leads to a regular file.
func (a *Archive) Has(names ...string) bool { return a.firstFile(names...) != "" }

// firstFile returns the absolute real path of the first name that leads to a regular file.
func (a *Archive) firstFile(names ...string) string {
	for _, name := range names {
		if e, ok := a.Stat(name); ok && e.Type == File {
			return "/" + e.Path
		}
	}
	return ""
}

var versionPart = regexp.MustCompile(`[0-9]+|[a-zA-Z]+`)

// compareVersions orders kernel names as RPM does, with release candidates before their release.
func compareVersions(a, b string) int {
	rank := func(part string) int {
		switch {
		case part == "rc":
			return 0
		case part == "":
			return 1
		case part[0] > '9':
			return 2
		}
		return 3 + len(strings.TrimLeft(part, "0")) // a longer number is a larger one
	}
	parts := func(s string) []string { return append(versionPart.FindAllString(s, -1), "") }
	return slices.CompareFunc(parts(a), parts(b), func(x, y string) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), cmp.Compare(strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")))
	})
}
