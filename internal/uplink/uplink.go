// Package uplink is the agent's side of its protocol with the server, whatever then carries out the tasks.
package uplink

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
)

// Progress is how far a task has got.
type Progress struct {
	Bytes  atomic.Int64
	Method atomic.Pointer[string]
}

// Worker is a node.
type Worker interface {
	// Work carries out a task, and gives up when ctx ends.
	Work(ctx context.Context, task *agentapi.Task, p *Progress) (agentapi.Report, error)
	// Kexec starts what a Kexec task loaded, once the server knows.
	Kexec()
}

// Serve takes tasks until the server disowns this boot or ctx ends.
func (c *Client) Serve(ctx context.Context, w Worker) error {
	defer c.http.CloseIdleConnections()
	for have := ""; ; {
		task, err := Get[agentapi.Task](ctx, c, agentapi.PathTask+"?have="+have)
		if err != nil {
			return err
		}
		if task.ID != have && *task != (agentapi.Task{ID: task.ID}) {
			c.carryOut(ctx, w, task)
		}
		have = task.ID
	}
}

func (c *Client) carryOut(ctx context.Context, w Worker, task *agentapi.Task) {
	var p Progress
	p.Method.Store(new(string))
	soFar := func() agentapi.Report {
		return agentapi.Report{Task: task.ID, Bytes: p.Bytes.Load(), Method: *p.Method.Load()}
	}
	working, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer stop()
		c.keepReporting(ctx, working.Done(), soFar)
	})
	report, err := w.Work(working, task, &p)
	stop()
	wg.Wait()
	if err != nil {
		c.log.Error("task failed", "error", err)
		report.Error = err.Error()
	}
	last := soFar()
	report.Task, report.Bytes, report.Method, report.Done = task.ID, last.Bytes, last.Method, true
	// A refusal may only mean that the server has had this already, and that its answer was lost.
	if _, _ = c.post(ctx, agentapi.PathReport, report); task.Kexec != nil && err == nil && ctx.Err() == nil {
		w.Kexec()
	}
}

// keepReporting also returns when the server has another task. So a busy node needs no connection to wait for that.
func (c *Client) keepReporting(ctx context.Context, over <-chan struct{}, soFar func() agentapi.Report) {
	for next := (agentapi.Receipt{Pause: agentapi.MinPause}); ; {
		select {
		case <-over:
			return
		case <-time.After(next.Pause):
		}
		answer, err := c.post(ctx, agentapi.PathReport, soFar())
		if err != nil || json.Unmarshal(answer, &next) != nil {
			return
		}
	}
}
