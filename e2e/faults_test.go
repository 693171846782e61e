//go:build vm

package e2e

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// TestMPIWithADeadNode also takes the boot kit's drivers beyond virtio.
func TestMPIWithADeadNode(t *testing.T) {
	s := startSite(t, qemu.Config{ExtraSite: "attempts = 1\ntimeouts { firmware = \"90s\" }", Nodes: []qemu.Node{
		{Name: "node-1", NIC: "e1000", Disks: []qemu.Disk{{Bus: qemu.SATA}}},
		{Name: "node-2", Dead: true},
		{Name: "node-3", Firmware: qemu.UEFI, CPUs: 2, Disks: []qemu.Disk{{Bus: qemu.NVMe, SectorSize: 4096}}},
	}})
	out := s.deployer(3, "deploy", "-e", "debian-mpi", "-n", "node-[1-3]")
	s.contains(out.stderr, "node-2: firmware: no DHCP request")
	if got := s.ssh("node-1", "cat /etc/deployer/hostfile"); got != "node-1 slots=1\nnode-3 slots=2\n" {
		t.Errorf("host file:\n%s", got)
	}
	hello, err := filepath.Abs("../examples/hello.c")
	s.check(err)
	s.deployer(0, "cp", hello, "node-[1,3]:")
	s.deployer(0, "exec", "-n", "node-[1,3]", "--", "mpicc -o hello hello.c")
	s.contains(s.ssh("node-1", "mpirun ./hello"), "rank 0 of 3 on node-1", "rank 2 of 3 on node-3", "add up to 3")
}

func (s *site) diskHash(node string, disk int) []byte {
	f, err := os.Open(s.DiskPath(node, disk))
	s.check(err)
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	s.check(err)
	return hash.Sum(nil)
}

func TestNothingIsWrittenAfterBadInput(t *testing.T) {
	const gib = 1 << 30
	s := startSite(t, qemu.Config{Nodes: []qemu.Node{
		{Name: "node-1", WrongPassword: true, Disks: []qemu.Disk{{Size: gib}}},
		{Name: "node-2", Disks: []qemu.Disk{{Size: gib / 2}}},
		{Name: "node-3", Disks: []qemu.Disk{{Size: 2 * gib}}},
		{Name: "node-4", Disks: []qemu.Disk{{Size: 2 * gib, Bus: qemu.SATA}, {Size: 2 * gib, Bus: qemu.NVMe}}},
	}})
	s.expect(0, s.command("mkfs.ext4", "-qF", "-L", "thesis", s.DiskPath("node-3", 0)))
	hashes := func() (all []byte) {
		for _, n := range s.Nodes() {
			for i := range n.Disks {
				all = append(all, s.diskHash(n.Name, i)...)
			}
		}
		return all
	}
	before := hashes()
	out := s.deployer(1, "deploy", "-e", "debian-min", "-n", "node-[1-4]")
	s.contains(out.stderr, `rejected user "admin"; check password_file at`, "is too small: it has 512 MiB",
		`ext2/3/4 "thesis") and was never adopted`, "several disks, and no choice made", "-ata-1", "-nvme-1")
	s.contains(s.deployer(1, "nodes", "adopt", "-n", "node-3").stderr, `"thesis"`, "nothing was adopted")
	if !bytes.Equal(before, hashes()) {
		t.Fatal("a disk changed")
	}

	s.deployer(0, "power", "off", "-n", "node-[2,4]")
	s.deployer(0, "nodes", "adopt", "-n", "node-3", "--yes")
	id := strings.TrimSpace(s.deployer(0, "deploy", "-e", "debian-min", "-n", "node-3", "--no-wait").stdout)
	s.eventually("node-3 is writing", time.Minute, func() bool { return strings.Contains(s.deployer(0, "status", id).stdout, "MiB of") })
	s.check(s.KillServer())
	s.check(s.StartServer(t.Context()))
	s.deployer(0, "wait", id)
	if log := s.deployer(0, "logs", id).stdout; strings.Contains(log, "power:") {
		t.Error("the agent's certificate did not outlive the server")
	}
}

// labProcesses counts the processes that work in a directory or name it on their command line.
func labProcesses(dir string) (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		cmdline, _ := os.ReadFile(file)
		if cwd, _ := os.Readlink(filepath.Join(filepath.Dir(file), "cwd")); strings.Contains(string(cmdline)+cwd, dir) {
			count++
		}
	}
	return count
}

func TestTheLabLeavesNothing(t *testing.T) {
	s := &site{t: t, work: t.TempDir()}
	dir := filepath.Join(s.work, "lab")
	lab := func(args ...string) *exec.Cmd { return exec.Command(tool("deployer"), append(args, "--dir", dir)...) }
	t.Cleanup(func() { _ = lab("lab", "down").Run() })

	s.expect(0, lab("lab", "up", "--nodes", "2"))
	s.expect(0, exec.Command(tool("deployer"), "--server", dir+"/deployer.sock", "power", "on", "-n", "node-[1-2]"))
	if n := labProcesses(dir); n < 5 {
		t.Fatalf("only %d processes run", n)
	}
	s.expect(0, lab("lab", "down"))
	if n := labProcesses(dir); n > 0 {
		t.Errorf("%d processes outlived lab down", n)
	}

	up := lab("lab", "up", "--nodes", "40")
	s.check(up.Start())
	for start := time.Now(); labProcesses(dir) < 2 && time.Since(start) < time.Minute; {
		time.Sleep(time.Millisecond)
	}
	s.check(up.Process.Signal(syscall.SIGINT))
	if up.Wait() == nil {
		t.Fatal("lab up ended before it could be interrupted")
	}
	mounts, err := os.ReadFile("/proc/mounts")
	s.check(err)
	if n := labProcesses(dir); n > 0 || bytes.Contains(mounts, []byte(dir)) {
		t.Errorf("%d processes, or a mount, outlived Ctrl-C", n)
	}
}
