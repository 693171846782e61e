//go:build vm

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

func matrixSite(t *testing.T, config qemu.Config) *site {
	config.ServerOnly, config.ExtraSite = true, `attempts = 1`
	return startSite(t, config)
}

func (s *site) deployMinimal(nodes string) {
	s.t.Helper()
	if out := s.deployer(0, "deploy", "-e", "debian-min", "-n", nodes); strings.Contains(out.stderr, "kexec did not work") {
		s.t.Error("a node needed a fallback")
	}
}

func (s *site) doctor(status int) string {
	return s.expect(status, s.Command(s.t.Context(), tool("deployer"), "doctor", "--site", filepath.Join(filepath.Dir(s.Socket()), "site.hcl"))).stdout
}

// TestMatrixHardware has an old machine with a dead clock, and a new one that boots by HTTP.
func TestMatrixHardware(t *testing.T) {
	s := matrixSite(t, qemu.Config{Nodes: []qemu.Node{
		{Name: "node-1", NIC: "e1000", MoreNICs: 1, BootsFromLast: true, DeadClock: true, Disks: []qemu.Disk{{Bus: qemu.SATA}, {Bus: qemu.SCSI, Size: 64 << 20}},
			Site: `disk "system" { serial = "lab1-disk0" }` + "\n" + `disk "keep" { serial = "lab1-disk1" }`},
		{Name: "node-2", Firmware: qemu.UEFI, HTTPBoot: true, Redfish: true, Disks: []qemu.Disk{{Bus: qemu.NVMe, SectorSize: 4096}}},
	}})
	s.shell("dd if=/dev/urandom bs=1M count=64 conv=notrunc status=none of=" + s.DiskPath("node-1", 1))
	kept := s.diskHash("node-1", 1)
	s.contains(s.doctor(0), "BMC of node-[1-2]: ok")
	s.deployMinimal("node-[1-2]")
	s.contains(s.ssh("node-1", "date -u +%Y"), fmt.Sprint(time.Now().UTC().Year()))
	s.contains(s.deployer(0, "nodes", "--where", `interfaces == 2 && disks == 2 && gpu == "none"`).stdout, "node-1")
	s.contains(s.deployer(0, "console", "node-2", "--log").stdout, "Start HTTP Boot", "deployer-agent started")
	s.contains(s.deployer(3, "power", "draw", "-n", "node-[1-2]").stdout, "node-2: 100 W")

	// One is broken and mended, while the other shows that its disk boots.
	s.ssh("node-1", "mv /usr/lib/systemd/systemd /systemd; sync")
	s.deployer(0, "reboot", "--rescue", "-n", "node-1")
	s.contains(s.ssh("node-1", `d=/dev/$(basename /sys/block/sd?/sd?4); e2fsck -p $d; mount $d /mnt && mv /mnt/systemd /mnt/usr/lib/systemd && umount /mnt && echo mended`), "mended")
	s.deployer(0, "reboot", "-n", "node-[1-2]")
	s.contains(s.ssh("node-2", "cat /sys/block/nvme0n1/queue/logical_block_size /proc/cmdline"), "4096\nBOOT_IMAGE=")
	s.shell(`(for i in $(seq 8); do printf 'somebody\r'; sleep 2; done; printf '\035') | ` + tool("deployer") + " console node-1 | grep -a Password:")
	if !bytes.Equal(kept, s.diskHash("node-1", 1)) {
		t.Error("the kept disk has changed")
	}
}

func TestMatrixProxy(t *testing.T) {
	s := matrixSite(t, qemu.Config{Nodes: qemu.DefaultNodes(2), OtherDHCP: qemu.Leases})
	s.doctor(0)
	s.deployMinimal("node-[1-2]")
	for _, node := range []string{"node-1", "node-2"} {
		console, err := os.ReadFile(s.Console(node))
		if s.check(err); !regexp.MustCompile(`net0: 192\.0\.2\.1\d\d/`).Match(console) {
			t.Errorf("%s did not boot with an address of dnsmasq's", node)
		}
	}
	s.shell("sed -i '/dhcp *= *.proxy/d' " + filepath.Join(filepath.Dir(s.Socket()), "site.hcl"))
	s.contains(s.doctor(1), "the DHCP server 192.0.2.2 answers node-1 too")
}

func TestMatrixRelay(t *testing.T) {
	s := matrixSite(t, qemu.Config{Nodes: qemu.DefaultNodes(2), OtherDHCP: qemu.Relay})
	s.doctor(0)
	s.deployMinimal("node-[1-2]")
	s.contains(s.ssh("node-2", "ip route"), "default via 198.51.100.1")
}

func TestMatrixSecureBoot(t *testing.T) {
	s := matrixSite(t, qemu.Config{Nodes: []qemu.Node{{Name: "node-1", Firmware: qemu.UEFI, SecureBoot: true}}})
	s.deployMinimal("node-1")
	s.deployer(0, "reboot", "-n", "node-1")
	s.contains(s.ssh("node-1", "dmesg | grep -i 'secure boot'; cat /sys/kernel/security/lockdown /proc/cmdline"), "Secure boot enabled", "[integrity]", "BOOT_IMAGE=/boot/vmlinuz-")

	s.write("cut.hcl", "environment \"cut\" {\n image {\n from = \"debian-min\"\n run = [\"truncate -s -2000 /boot/vmlinuz-*\"]\n }\n}")
	s.contains(s.deployer(2, "deploy", "-e", "cut.hcl", "-n", "node-1").stderr, "is not signed")
	s.ssh("node-1", "true")
}

// TestMatrixArm builds an image under emulation, which it sets up in a user namespace and not for the whole machine.
func TestMatrixArm(t *testing.T) {
	agent := exec.Command("go", "build", "-o", tool("deployer-agent-arm64"), "../cmd/deployer-agent")
	agent.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{agent, exec.Command(tool("deployer"), "kit", "build", "--dir", tool("kit"), "--arch", "aarch64")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	s := matrixSite(t, qemu.Config{Nodes: []qemu.Node{{Name: "node-1", Firmware: qemu.UEFI, Arm: true}}})
	s.write("arm.hcl", "environment \"arm\" {\n image {\n debian = \"trixie\"\n arch = \"aarch64\"\n }\n}")
	build := s.command("sh", "-ec", `cd /proc/sys/fs; mount -t binfmt_misc none binfmt_misc; cat /usr/lib/binfmt.d/qemu-aarch64.conf >binfmt_misc/register
		cd "$1"; "$0" env build arm.hcl`, tool("deployer"), s.work)
	everyone := []syscall.SysProcIDMap{{Size: 1<<32 - 1}}
	build.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, UidMappings: everyone, GidMappings: everyone, GidMappingsEnableSetgroups: true}
	s.expect(0, build)
	s.deployer(0, "deploy", "-e", "arm", "-n", "node-1")
	s.deployer(0, "reboot", "-n", "node-1")
	s.contains(s.ssh("node-1", "uname -m; cat /proc/cmdline"), "aarch64\nBOOT_IMAGE=/boot/vmlinuz-")
}
