// Command deployer-agent is PID 1 of the boot kit. It brings up drivers and the
// network, then does what the server asks.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/internal/agent"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/kmod"
	"github.com/deployer-hpc/deployer/internal/lldp"
)

const modprobe = "/sbin/modprobe"

// commands are for the server to run in a deployed system.
var commands = map[string]func() error{"kexec": loadKit, "start": startKit, "scan": scan}

func main() {
	switch {
	case os.Args[0] == modprobe: // the kernel asks for a module: modprobe -q -- NAME
		if loader, err := openModules(); err != nil || loader.Load(os.Args[len(os.Args)-1]) != nil {
			os.Exit(1)
		}
	case os.Getpid() != 1 && len(os.Args) == 2 && commands[os.Args[1]] != nil:
		if err := commands[os.Args[1]](); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case os.Getpid() != 1:
		fmt.Fprintln(os.Stderr, "deployer-agent runs on nodes, as part of the boot kit; see `deployer kit build`")
		os.Exit(2)
	default:
		log := slog.New(slog.NewTextHandler(os.Stdout, nil))
		log.Error("deployer-agent stopped", "error", boot(log))
		// The kernel panics if PID 1 ends, which would bury the message. The server will power cycle the node.
		for {
			time.Sleep(time.Hour)
		}
	}
}

func boot(log *slog.Logger) error {
	for _, m := range [][2]string{{"devtmpfs", "/dev"}, {"proc", "/proc"}, {"sysfs", "/sys"}} {
		if err := unix.Mount(m[0], m[1], m[0], 0, ""); err != nil {
			return fmt.Errorf("mount %s: %w", m[1], err)
		}
	}
	cmdline, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	params, err := agentapi.ParseCmdline(strings.Fields(string(cmdline)))
	if err != nil {
		return err
	}
	log.Info("deployer-agent started", "addr", params.Addr, "mac", params.MAC.String())

	if err := os.MkdirAll(filepath.Dir(modprobe), 0o755); err != nil {
		return err
	}
	if err := os.Symlink("/init", modprobe); err != nil {
		return err
	}
	loader, err := openModules()
	if err != nil {
		return err
	}
	devices, err := kmod.Watch(loader, log)
	if err != nil {
		return err
	}
	iface, err := bringUp(params)
	if err != nil {
		return err
	}
	m := machine{devices, new(atomic.Pointer[lldp.Neighbour])}
	go func() {
		log.Warn("not listening to the switch", "error", lldp.Listen(iface, func(n lldp.Neighbour) { m.heard.Store(&n) }))
	}()
	a := &agent.Agent{Params: params, Machine: m, Kit: os.DirFS("/"), Log: log}
	return a.Run(context.Background())
}

func openModules() (*kmod.Loader, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return nil, err
	}
	return kmod.Open("/lib/modules/" + unix.ByteSliceToString(name.Release[:]))
}
