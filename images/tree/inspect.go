package tree

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// System says how a tree boots.
type System struct {
	// Kernel and Initrd are the absolute paths, free of symbolic links, of the
	// newest kernel that has an initrd.
	Kernel        string `json:"kernel"`
	Initrd        string `json:"initrd"`
	KernelVersion string `json:"kernel_version"`
	// Kernels holds every /boot/vmlinuz-* path, oldest first.
	Kernels []string `json:"kernels"`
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
	if a.firstFile("usr/lib/systemd/systemd-networkd", "lib/systemd/systemd-networkd") == "" {
		lack("systemd-networkd", `"systemd" (Enterprise Linux: "systemd-networkd", from EPEL)`)
	}
	if len(missing) > 0 {
		return System{}, fmt.Errorf("the image cannot run on a node; it lacks\n  %s", strings.Join(missing, "\n  "))
	}
	return system, nil
}

func (a *Archive) findKernel() System {
	var system System
	for _, name := range slices.SortedStableFunc(slices.Values(a.Names("boot")), compareVersions) {
		version, ok := strings.CutPrefix(name, "vmlinuz-")
		kernel := a.firstFile("boot/" + name)
		if !ok || kernel == "" {
			continue
		}
		system.Kernels = append(system.Kernels, "/boot/"+name)
		if initrd := a.firstFile("boot/initrd.img-"+version, "boot/initramfs-"+version+".img"); initrd != "" {
			system.Kernel, system.Initrd, system.KernelVersion = kernel, initrd, version
		}
	}
	return system
}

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
