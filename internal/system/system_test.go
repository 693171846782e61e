package system

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"uuid"
)

func TestConfigureStaysInsideTheImageAndKeepsWhatItHas(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	write := func(name, text string) error {
		return errors.Join(os.MkdirAll(filepath.Dir(dir+name), 0o755), os.WriteFile(dir+name, []byte(text), 0o644))
	}
	if err := errors.Join(
		write("/etc/fstab", "UUID=old / xfs defaults 0 1\n/dev/sda2 /boot ext4 defaults 0 2\n/swapfile none swap sw\nnfs:/home /home nfs defaults"),
		write(networkdPrograms[0], ""),
		write("/etc/hosts", "127.0.1.1 laptop\n192.0.2.99 licence-server"),
		write(outside+"/.ssh/authorized_keys", "ssh-ed25519 baked"),
		os.Symlink(outside, dir+"/root"),
		os.Symlink(outside+"/resolv.conf", dir+"/etc/resolv.conf"),
	); err != nil {
		t.Fatal(err)
	}
	config := Config{
		Hostname: "n1", Domain: "lab.example", Links: []Link{{Addr: netip.MustParsePrefix("192.0.2.11/24")}},
		DNS: []netip.Addr{netip.MustParseAddr("192.0.2.1")}, AuthorizedKeys: []string{"ssh-ed25519 new"},
	}
	if _, err := Configure(dir, config, Local{MAC: "52:54:00:00:00:01", Root: uuid.Max(), MountOptions: "defaults"}); err != nil {
		t.Fatal(err)
	}
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("written outside the image: %v", written)
	}
	for name, want := range map[string]string{
		"/etc/fstab":                      "UUID=" + uuid.Max().String() + " / ext4 defaults 0 1\nnfs:/home /home nfs defaults\n",
		"/etc/hosts":                      "192.0.2.11 n1.lab.example n1 # deployer\n192.0.2.99 licence-server\n",
		"/etc/resolv.conf":                "search lab.example\nnameserver 192.0.2.1\n",
		outside + "/.ssh/authorized_keys": "ssh-ed25519 baked\nssh-ed25519 new\n",
	} {
		if got, _ := os.ReadFile(dir + name); !strings.HasSuffix(string(got), want) {
			t.Errorf("%s is\n%s\nand should end in\n%s", name, got, want)
		}
	}
}
