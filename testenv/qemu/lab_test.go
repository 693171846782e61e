package qemu_test

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/qemu"
	"github.com/deployer-hpc/deployer/testenv/qemu/qemutest"
)

// iPXE runs a script as readily as a kernel, under either firmware.
// SeaBIOS holds back the last character printed, hence the dots.
const kernel = "#!ipxe\necho KERNEL-RAN...\nreboot\n"

// bootSector prints "@@@" on the serial port and powers off.
var bootSector = []byte{
	0xba, 0xf8, 0x03, 0xb0, '@', 0xee, 0xee, 0xee, // mov dx, 0x3f8; mov al, '@'; out dx, al (three times)
	0xba, 0x04, 0x06, 0xb8, 0x00, 0x20, 0xef, // mov dx, 0x604; mov ax, 0x2000; out dx, ax (ACPI sleep)
	0xeb, 0xfe, // jmp $
	510: 0x55, 0xaa,
}

// config returns a lab's configuration, with a kit where the stand-in expects it.
func config(t *testing.T, nodes ...qemu.Node) qemu.Config {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	base, err := os.MkdirTemp("", "a lab, $x") // nothing may need a tame path
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(base)) })
	kit := filepath.Join(base, "kit")
	write(t, filepath.Join(kit, "kernel"), kernel)
	write(t, filepath.Join(kit, "initrd"), "initrd")
	must(t, os.Symlink("/usr/lib/ipxe/snponly.efi", filepath.Join(kit, "snponly.efi")))
	return qemu.Config{Dir: filepath.Join(base, "lab"), Deployer: self, KitDir: kit, Nodes: nodes}
}

// power runs the stand-in's bmc command for node-n, and returns what it printed.
func power(t *testing.T, lab *qemu.Lab, n, action string) string {
	t.Helper()
	out, _ := lab.Command(t.Context(), os.Args[0], "bmc", filepath.Dir(lab.Socket()), n, action).CombinedOutput()
	return string(out)
}

func wantPower(t *testing.T, lab *qemu.Lab, n, action, want string) {
	t.Helper()
	if got := power(t, lab, n, action); !strings.HasPrefix(got, want) {
		t.Fatalf("node-%s, %s: got %q, want %q", n, action, got, want)
	}
}

func TestBIOSBootsFromTheNetworkOnce(t *testing.T) {
	t.Parallel()
	cfg := config(t, qemu.Node{Name: "node-1", MemoryMiB: 128, NIC: "e1000", Disks: []qemu.Disk{{Bus: qemu.SATA}, {}}})
	initrd := filepath.Join(cfg.KitDir, "initrd")
	must(t, os.Remove(initrd))
	lab := qemutest.Start(t, cfg)
	console := lab.Console("node-1")
	disk, err := os.OpenFile(lab.DiskPath("node-1", 0), os.O_WRONLY, 0)
	must(t, err)
	_, err = disk.Write(bootSector)
	must(t, errors.Join(err, disk.Close()))

	wantPower(t, lab, "1", "status", "off")
	wantPower(t, lab, "1", "pxe", "on")
	await(t, lab.ServerLog(), "cannot read a boot file", 1)
	write(t, initrd, "there for the script's next try")
	await(t, lab.ServerLog(), "node-1 initrd", 1)
	await(t, console, "KERNEL-RAN", 1)
	await(t, console, "@@@", 1)
	eventually(t, "the guest's power-off", func() bool { return power(t, lab, "1", "status") == "off" })

	must(t, lab.StopServer())
	must(t, lab.PowerCycle("node-1"))
	await(t, console, "@@@", 2)
	if n := count(t, lab.ServerLog(), "node-1 script"); n != 1 {
		t.Errorf("%d network boots, want 1", n)
	}
}

func TestUEFIBootsFromTheNetwork(t *testing.T) {
	t.Parallel()
	lab := qemutest.Start(t, config(t, qemu.Node{
		Name: "node-1", Firmware: qemu.UEFI, MemoryMiB: 256, Disks: []qemu.Disk{{Bus: qemu.NVMe, SectorSize: 4096}},
	}))
	wantPower(t, lab, "1", "pxe", "on")
	for _, stage := range []string{"dhcp uefi", "script", "kernel", "initrd"} {
		await(t, lab.ServerLog(), "node-1 "+stage, 1)
	}
	await(t, lab.Console("node-1"), "KERNEL-RAN", 1)
	// After that reboot the blank disk comes first, and then the network again.
	await(t, lab.Console("node-1"), "KERNEL-RAN", 2)
	wantPower(t, lab, "1", "off", "off")
}

func TestFaultsAndLifeCycle(t *testing.T) {
	t.Parallel()
	cfg := config(t, qemu.Node{Name: "node-1", Dead: true}, qemu.Node{Name: "node-2", WrongPassword: true, Site: "# own line"})
	cfg.Admins, cfg.ExtraSite = []string{"${ann}"}, "attempts = 1"
	lab := qemutest.Start(t, cfg)
	wantPower(t, lab, "1", "pxe", "on")
	wantPower(t, lab, "2", "status", `BMC 127.0.1.2 rejected user "admin"`)
	for _, want := range []string{`["$${ann}"]`, `"192.0.2.12"`, "# own line\n}", "\nattempts = 1\n"} {
		if count(t, filepath.Join(cfg.Dir, "site.hcl"), want) != 1 {
			t.Errorf("the site file lacks %q", want)
		}
	}

	_, err := qemu.Up(t.Context(), cfg)
	wantError(t, err, "a lab is running")
	wantError(t, lab.StartServer(t.Context()), "already running")
	wantError(t, lab.PowerCycle("node-9"), `no node "node-9"`)
	must(t, lab.KillServer())
	must(t, lab.StartServer(t.Context()))
	if out := qemu.Tail(lab.Console("node-1"), 5); out != "" {
		t.Errorf("the dead node said %q", out)
	}

	image, db := filepath.Join(cfg.Dir, "state/store/image"), filepath.Join(cfg.Dir, "state/state.db-wal")
	write(t, image, "kept")
	write(t, db, "removed")
	must(t, lab.Down())
	if n := processes(t, cfg.Dir); n != 0 {
		t.Errorf("%d processes are left", n)
	}
	for _, path := range []string{db, lab.DiskPath("node-1", 0), lab.Socket()} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
	wantPower(t, qemutest.Start(t, cfg), "1", "status", "off")
	if count(t, image, "kept") != 1 {
		t.Error("the store did not survive")
	}
}

func TestCallerKilled(t *testing.T) {
	t.Parallel()
	upThenKill := func(t *testing.T, mode string) string {
		dir := config(t).Dir
		cmd := exec.CommandContext(t.Context(), os.Args[0], "up", dir, mode)
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		must(t, err)
		if processes(t, dir) == 0 {
			t.Error("the lab's processes cannot be found")
		}
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // killed
		return dir
	}
	t.Run("attached", func(t *testing.T) {
		dir := upThenKill(t, "attach")
		eventually(t, "the lab to end", func() bool { return processes(t, dir) == 0 })
	})
	t.Run("detached", func(t *testing.T) {
		dir := upThenKill(t, "detach")
		lab, err := qemu.Open(dir)
		must(t, err)
		wantPower(t, lab, "2", "status", "off")
		must(t, os.Remove(filepath.Join(dir, "lab.lock"))) // as rm -r would
		eventually(t, "the lab to end", func() bool { return processes(t, dir) == 0 })
	})
}

func TestFailedStartLeavesNothing(t *testing.T) {
	t.Parallel()
	cfg := config(t, qemu.DefaultNodes(1)...)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := qemu.Up(ctx, cfg); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	must(t, os.RemoveAll(cfg.KitDir))
	_, err := qemu.Up(t.Context(), cfg)
	wantError(t, err, "the stand-in has no kit")
	if _, err := os.Stat(filepath.Join(cfg.Dir, "nodes")); err == nil || processes(t, cfg.Dir) != 0 {
		t.Error("disks or processes are left")
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*qemu.Config){
		"holds nodes and is not a lab": func(c *qemu.Config) { write(t, filepath.Join(c.Dir, "nodes", "mine"), "") },
		"does not describe a lab":      func(c *qemu.Config) { write(t, filepath.Join(c.Dir, "lab.json"), "{}") },
		"use a shorter directory":      func(c *qemu.Config) { c.Dir += strings.Repeat("x", 100) },
		"1 to 244 nodes":               func(c *qemu.Config) { c.Nodes = nil },
		"two lab nodes":                func(c *qemu.Config) { c.Nodes[1].Name = "node-1" },
		"a name has only":              func(c *qemu.Config) { c.Nodes[0].Name = "../x" },
		"not 4096 on sata":             func(c *qemu.Config) { c.Nodes[0].Disks = []qemu.Disk{{Bus: qemu.SATA, SectorSize: 4096}} },
	} {
		cfg := config(t, qemu.DefaultNodes(2)...)
		change(&cfg)
		_, err := qemu.Up(t.Context(), cfg)
		wantError(t, err, want)
	}
	if _, err := qemu.Open(t.TempDir()); !errors.Is(err, qemu.ErrNoLab) {
		t.Errorf("opening an empty directory: %v", err)
	}
}

// processes counts those that work in dir, as all of a lab's do.
func processes(t *testing.T, dir string) (n int) {
	t.Helper()
	links, err := filepath.Glob("/proc/[0-9]*/cwd")
	must(t, err)
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir) {
			n++
		}
	}
	return n
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func count(t *testing.T, path, text string) int {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return strings.Count(string(data), text)
}

func await(t *testing.T, path, text string, times int) {
	t.Helper()
	eventually(t, text, func() bool { return count(t, path, text) >= times })
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %q", what)
		}
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
