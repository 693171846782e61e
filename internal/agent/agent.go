// Package agent is the part of deployer that runs on a node: it enrols with the
// server and carries out its tasks, one at a time.
package agent

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/lldp"
	"github.com/deployer-hpc/deployer/internal/swarm"
	"github.com/deployer-hpc/deployer/internal/uplink"
)

// Machine is the hardware, as far as a process that is not PID 1 would have to pretend.
type Machine interface {
	// Disks returns the kernel's names for the whole disks, once drivers have had time to find them.
	Disks(ctx context.Context) ([]string, error)
	SetClock(time.Time) error
	// Load prepares a kexec, and Start carries it out.
	Load(kernel, initrd *os.File, cmdline []string) error
	Start() error
	// Neighbour is what the switch last announced, if it has.
	Neighbour() lldp.Neighbour
	Rescue(keys []string) (hostKey string, err error)
}

// Agent is one boot of a node.
type Agent struct {
	Params  agentapi.Params
	Machine Machine
	Kit     fs.FS // the files of the initrd
	Log     *slog.Logger

	server    *uplink.Client
	installed *installation
	source    *swarm.Node
}

// Run serves the server until it disowns this boot or ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	server, now, err := uplink.Enrol(ctx, a.Params, uplink.Direct, a.Log)
	if err != nil {
		return err
	}
	a.server = server
	a.Log.Info("enrolled", "server", a.Params.Server)
	if err := a.Machine.SetClock(now); err != nil {
		a.Log.Warn("cannot set the clock", "error", err)
	}

	defer a.forget()
	return server.Serve(ctx, a)
}

// Work is for uplink.Worker.
func (a *Agent) Work(ctx context.Context, task *agentapi.Task, p *uplink.Progress) (report agentapi.Report, err error) {
	switch {
	case task.Inspect != nil:
		report.Hardware, err = a.inspect(ctx, task.Inspect)
	case task.Install != nil:
		report.Installed, err = a.install(ctx, task.ID, task.Install, &p.Bytes)
	case task.Erase != nil:
		err = a.erase(ctx, task.Erase, p)
	case task.Rescue != nil:
		report.HostKey, err = a.Machine.Rescue(task.Rescue.Keys)
	case task.Kexec != nil:
		err = a.loadInstalled()
	}
	return report, err
}

// Kexec is for uplink.Worker.
func (a *Agent) Kexec() {
	a.Log.Info("starting the system")
	if err := a.Machine.Start(); err != nil {
		a.Log.Error("kexec failed", "error", err)
	}
}
