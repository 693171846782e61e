package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/internal/agent"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/lldp"
	"github.com/deployer-hpc/deployer/internal/pki"
)

// writeKit makes a boot kit, and its initrd as a node would have it unpacked. Nothing boots it, so only sizes matter.
func (s *Site) writeKit() error {
	files := initrd.Files{
		initrd.Agent: {}, initrd.Kernel: {},
		"grub/boot.img": make([]byte, 512), "grub/core.img": make([]byte, 200<<10), "grub/BOOTX64.EFI": make([]byte, 1<<20),
	}
	if s.config.FullKit {
		files[initrd.Agent], files[initrd.Kernel] = make([]byte, 15e6), make([]byte, 12e6)
		for i := range 600 {
			files[fmt.Sprint("lib/", i)] = make([]byte, 36e3)
		}
	}
	errs := []error{os.WriteFile(filepath.Join(s.config.Dir, bootkit.ID), []byte(files.Seal()), 0o600)}
	for name, content := range files {
		path := filepath.Join(s.initrdDir(), name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	return errors.Join(errs...)
}

func (s *Site) initrdDir() string { return filepath.Join(s.config.Dir, "initrd.d") }

// machine is a node as its agent sees it.
type machine struct {
	disks    func() []string
	kexec    func()
	setClock func(time.Time)
}

func (m machine) Disks(context.Context) ([]string, error) { return m.disks(), nil }
func (machine) Load(_, _ *os.File, _ []string) error      { return nil }

func (m machine) SetClock(now time.Time) error {
	m.setClock(now)
	return nil
}

func (machine) Neighbour() lldp.Neighbour { return lldp.Neighbour{} }

func (machine) Rescue([]string) (string, error) {
	key, _, err := pki.NewKey()
	return pki.AuthorizedKey(key), err
}

func (m machine) Start() error {
	m.kexec()
	return nil
}

func (m machine) run(ctx context.Context, kit string, cmdline []string, log *slog.Logger) {
	params, err := agentapi.ParseCmdline(cmdline)
	if err != nil {
		panic(err)
	}
	_ = (&agent.Agent{Params: params, Machine: m, Kit: os.DirFS(kit), Log: log}).Run(ctx)
}

func (n *Node) diskNames() (names []string) {
	for _, d := range n.Disks() {
		names = append(names, d.Name)
	}
	return names
}

func (n *Node) startAgent(cmdline []string) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	n.locked(func() {
		n.files = nil
		n.halt = func() {
			cancel()
			wg.Wait()
		}
		wg.Go(func() { n.runAgent(ctx, cmdline) })
	})
}

func (n *Node) runAgent(ctx context.Context, cmdline []string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	kexec := func() {
		cancel()
		if !n.broken().KexecHangs {
			n.startSystem()
		}
	}
	if n.Port == nil {
		machine{n.diskNames, kexec, func(now time.Time) { n.locked(func() { n.clock = now }) }}.run(ctx, n.site.initrdDir(), cmdline, n.site.config.Log.With("node", n.name))
		return
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append([]string{helperWord, n.site.initrdDir(), strings.Join(n.diskNames(), " ")}, cmdline...)...)
	// With a thread for each core, agents that share the cores spend them on waking threads.
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", max(runtime.NumCPU()/len(n.site.Nodes), 1)))
	var status strings.Builder
	cmd.Stdout, cmd.Stderr = &status, os.Stderr
	if err := n.Port.Start(cmd); err != nil {
		n.site.config.Log.Error("cannot start an agent", "error", err)
		return
	}
	if exit, ok := errors.AsType[*exec.ExitError](cmd.Wait()); ok && exit.ExitCode() == statusKexec {
		var peak int64
		_, line, _ := strings.Cut(status.String(), "VmHWM:")
		_, _ = fmt.Sscan(line, &peak)
		n.locked(func() { n.agentMemory = max(n.agentMemory, peak<<10) })
		kexec()
	}
}

const (
	helperWord  = "simulated-agent"
	statusKexec = 100
)

// Helper does not return if this process was started as a node's agent.
func Helper() {
	if len(os.Args) < 4 || os.Args[1] != helperWord {
		return
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	kexec := func() {
		status, _ := os.ReadFile("/proc/self/status") // getrusage would count the parent's memory
		_, _ = os.Stdout.Write(status)
		os.Exit(statusKexec)
	}
	machine{func() []string { return strings.Fields(os.Args[3]) }, kexec, func(time.Time) {}}.run(context.Background(), os.Args[2], os.Args[4:], log)
	os.Exit(0)
}
