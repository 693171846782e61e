// Package agent is the part of deployer that runs on a node: it enrols with the
// server and carries out its tasks, one at a time.
package agent

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/lldp"
	"github.com/deployer-hpc/deployer/internal/swarm"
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

	server    *client
	installed *installation
	source    *swarm.Node
}

// Run serves the server until it disowns this boot or ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	server, now, err := enrol(ctx, a.Params, a.Log)
	if err != nil {
		return err
	}
	a.server = server
	a.Log.Info("enrolled", "server", a.Params.Server)
	if err := a.Machine.SetClock(now); err != nil {
		a.Log.Warn("cannot set the clock", "error", err)
	}

	defer a.forget()
	stop := func() {}
	defer func() { stop() }()
	for have := ""; ; {
		task, err := get[agentapi.Task](ctx, server, agentapi.PathTask+"?have="+have)
		if err != nil {
			return err
		}
		if task.ID != have {
			stop()
			have, stop = task.ID, background(ctx, func(ctx context.Context) { a.carryOut(ctx, task) })
		}
	}
}

// background starts work and returns a function that cancels it and waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}

func (a *Agent) carryOut(ctx context.Context, task *agentapi.Task) {
	var (
		report agentapi.Report
		err    error
	)
	switch {
	case task.Inspect != nil:
		report.Hardware, err = a.inspect(ctx, task.Inspect)
	case task.Install != nil:
		var done agentapi.Installed
		report = a.reporting(ctx, task.ID, func(p *progress) { done, err = a.install(ctx, task.ID, task.Install, &p.bytes) })
		report.Installed = done
	case task.Erase != nil:
		report = a.reporting(ctx, task.ID, func(p *progress) { err = a.erase(ctx, task.Erase, p) })
	case task.Rescue != nil:
		report.HostKey, err = a.Machine.Rescue(task.Rescue.Keys)
	case task.Kexec != nil:
		err = a.loadInstalled()
	default:
		return
	}
	if err != nil {
		a.Log.Error("task failed", "error", err)
		report.Error = err.Error()
	}
	report.Task, report.Done = task.ID, true
	// Should this not arrive, the server has moved on and will say what is next.
	_, _ = a.server.post(ctx, agentapi.PathReport, report)
	if task.Kexec != nil && err == nil {
		a.Log.Info("starting the system")
		if err := a.Machine.Start(); err != nil {
			a.Log.Error("kexec failed", "error", err)
		}
	}
}

type progress struct {
	bytes  atomic.Int64
	method atomic.Pointer[string]
}

// reporting keeps the server told of work's progress, and returns the last of it.
func (a *Agent) reporting(ctx context.Context, task string, work func(*progress)) agentapi.Report {
	var p progress
	p.method.Store(new(string))
	report := func() agentapi.Report {
		return agentapi.Report{Task: task, Bytes: p.bytes.Load(), Method: *p.method.Load()}
	}
	stop := background(ctx, func(ctx context.Context) {
		for tick := time.Tick(500 * time.Millisecond); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				_, _ = a.server.post(ctx, agentapi.PathReport, report())
			}
		}
	})
	defer stop()
	work(&p)
	return report()
}
