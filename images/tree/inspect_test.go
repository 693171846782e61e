package tree

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func files(paths ...string) []Entry {
	var entries []Entry
	for _, path := range paths {
		if name, target, ok := strings.Cut(path, " -> "); ok {
			entries = append(entries, Entry{Path: name, Type: Symlink, Link: target})
		} else {
			entries = append(entries, Entry{Path: path, Type: File})
		}
	}
	return entries
}

var userland = files("lib -> usr/lib", "sbin -> usr/sbin", "usr/sbin/init -> /lib/systemd/systemd",
	"usr/lib/systemd/systemd", "usr/lib/systemd/systemd-networkd", "usr/sbin/sshd")

func TestInspect(t *testing.T) {
	for _, c := range []struct {
		boot []Entry
		want System
	}{{
		files("boot/vmlinuz-6.9.1", "boot/initrd.img-6.9.1", "boot/vmlinuz-6.12.1", "boot/initrd.img-6.12.1", "boot/vmlinuz-6.13.0"),
		System{"/boot/vmlinuz-6.12.1", "/boot/initrd.img-6.12.1", "6.12.1", []string{"/boot/vmlinuz-6.9.1", "/boot/vmlinuz-6.12.1", "/boot/vmlinuz-6.13.0"}, ""},
	}, {
		files("boot/vmlinuz-5.el9 -> /lib/modules/5.el9/vmlinuz", "usr/lib/modules/5.el9/vmlinuz", "boot/initramfs-5.el9.img", "boot/vmlinuz-6 -> gone"),
		System{"/usr/lib/modules/5.el9/vmlinuz", "/boot/initramfs-5.el9.img", "5.el9", []string{"/boot/vmlinuz-5.el9"}, ""},
	}, {
		files("boot/vmlinuz-1", "boot/initrd.img-1", "boot/vmlinuz-2", "boot/initrd.img-2", KernelLink+" -> /boot/vmlinuz-1", ArchLink+" -> x86-64-v3"),
		System{"/boot/vmlinuz-1", "/boot/initrd.img-1", "1", []string{"/boot/vmlinuz-1", "/boot/vmlinuz-2"}, "x86-64-v3"},
	}} {
		got, err := Inspect(slices.Concat(c.boot, userland))
		must(t, err)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestInspectNamesAllThatIsMissing(t *testing.T) {
	_, err := Inspect(files("sbin/init -> init"))
	for _, want := range []string{"linux-image-amd64", "initramfs-tools", "systemd-sysv", "openssh-server", "systemd-networkd", "`packages`"} {
		wantError(t, err, want)
	}
	_, err = Inspect(slices.Concat(files("boot/vmlinuz-6", "boot/initrd.img-5"), userland))
	if wantError(t, err, "an initrd"); err != nil && strings.Count(err.Error(), "\n") != 1 {
		t.Errorf("more than the initrd is named: %v", err)
	}
}

func TestVersionOrder(t *testing.T) {
	ordered := []string{"0-rescue-9f", "5.14.0-70.el9", "5.14.0-427.el9", "5.14.0-427.13.1.el9_4", "6.1.0-9-amd64", "6.1.0-10-amd64", "6.13.0-rc2", "6.13.0", "6.13.0-mine"}
	for i, older := range ordered {
		for _, newer := range ordered[i+1:] {
			if compareVersions(older, newer) >= 0 || compareVersions(newer, older) <= 0 {
				t.Errorf("%s is not before %s", older, newer)
			}
		}
	}
}
