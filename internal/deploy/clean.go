package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// CleanProgress is how far the cleaning of a node has got.
type CleanProgress struct {
	Step   string
	Method string // of the erase
	Until  time.Time
}

// Clean makes nodes fit for the next holder, in the background and across restarts.
// Until then they take no other work. One that cannot be cleaned is quarantined,
// and one that has left the site file is cleaned if it returns.
func (m *Manager) Clean(nodes []string) error {
	for _, err := range forEach(nodes, func(_ int, name string) error {
		err := m.DB.UpdateNode(name, func(r *state.Node) { r.Cleaning = true })
		if n, ok := m.Site().Node(name); ok {
			m.startCleaning(n)
		}
		return err
	}) {
		return err
	}
	return nil
}

// startCleaning begins what the node's record says it is owed, if anything.
func (m *Manager) startCleaning(n *site.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	record := m.DB.Node(n.Name)
	if !record.Cleaning || record.Quarantine != "" || m.cleaning[n.Name] != nil || m.ctx.Err() != nil {
		return
	}
	c := &cleaning{m: m, node: n, started: time.Now()}
	c.CleanProgress = CleanProgress{Step: string(state.Pending), Until: c.started.Add(m.CleanTime(record))}
	m.cleaning[n.Name] = c
	m.wg.Go(c.run)
}

// CleanTime is how long to allow for cleaning a node: what it took last time, or at first a cautious guess.
func (m *Manager) CleanTime(record state.Node) time.Duration {
	if record.CleanTime > 0 {
		return (record.CleanTime + record.CleanTime/10).Truncate(time.Second) + time.Second
	}
	const firmware, hardDiskBytesPerSecond = 5 * time.Minute, 100e6
	var largest int64
	if record.Hardware != nil && !m.Site().Cleaning.Quick {
		for _, d := range record.Hardware.Disks {
			if slices.Contains(record.Writable, d.ID()) {
				largest = max(largest, d.Size)
			}
		}
	}
	return firmware + time.Duration(largest/hardDiskBytesPerSecond)*time.Second
}

type cleaning struct {
	m       *Manager
	node    *site.Node
	started time.Time

	CleanProgress // under m.mu
}

func (c *cleaning) update(change func(*CleanProgress)) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	change(&c.CleanProgress)
}

func (c *cleaning) begin(step state.Step, _ string) {
	c.update(func(p *CleanProgress) { p.Step = string(step) })
}

func (c *cleaning) run() {
	m, name := c.m, c.node.Name
	method, err := "", c.snapshotIfOwed()
	if err == nil {
		method, err = c.eraseIfUsed()
	}
	if err == nil {
		err = c.settle()
	}
	if m.ctx.Err() != nil {
		return
	}
	took := time.Since(c.started)
	action := state.Action{What: "cleaned", Nodes: name, Detail: fmt.Sprintf("%s, %s", method, took.Round(time.Second))}
	if err != nil {
		action.What, action.Detail = "quarantined", Printable("cleaning failed: "+err.Error())
		m.Log.Error("node quarantined", "node", name, "error", err)
	}
	m.persist("a cleaning", func() error {
		return m.DB.UpdateNode(name, func(r *state.Node) {
			if err != nil {
				// Everyone sees this, and the console may have shown the holder's system.
				r.Quarantine, _, _ = strings.Cut(action.Detail, consoleMark)
				return
			}
			r.Cleaning, r.Problem = false, ""
			if method != "" {
				r.CleanTime = took
			}
		})
	})
	if method != "" || err != nil {
		if err := m.DB.Audit(action); err != nil {
			m.Log.Error("cannot write the audit log", "error", err)
		}
	}
	m.mu.Lock()
	delete(m.cleaning, name)
	m.mu.Unlock()
	m.startCleaning(c.node) // if one was asked for since that record
	m.Settled.Broadcast()
}

// eraseIfUsed returns the method of the erase, or nothing if the node needed none.
func (c *cleaning) eraseIfUsed() (method string, err error) {
	m, n := c.m, c.node
	if err := m.preempt(n, errors.New("the node is being cleaned")); err != nil {
		return "", err
	}
	defer m.release(n)
	if !m.DB.Node(n.Name).Holder.Private() {
		return "", nil
	}
	err = m.retry(m.ctx, func(int) error {
		// Never the agent that may be waiting there: it has mounted the holder's files.
		boot, err := m.netboot(m.ctx, n, c.begin)
		if err != nil {
			return err
		}
		c.begin(state.Inspect, "")
		record, plan, err := m.planNode(m.ctx, n, boot)
		if err != nil {
			return err
		}
		if err := m.checkAdopted(n, record, plan, false); err != nil {
			return err
		}
		c.begin(state.Erase, "")
		method, err = m.erase(m.ctx, n, boot, plan, m.Site().Cleaning.Quick, c.eraseProgress(plan))
		if err == nil && m.Site().Cleaning.Then == site.ThenStandby && m.Site().Cleaning.Environment != "" {
			c.begin("preload", "")
			// The node is clean all the same: the next deployment will only take longer.
			if err := c.preload(boot, plan); err != nil {
				m.Log.Warn("cannot preload the site's environment", "node", n.Name, "error", err)
			}
		}
		return err
	}, func(error) bool { return true })
	if err != nil && m.ctx.Err() == nil {
		// It may have booted the holder's disk instead.
		_ = m.withBMC(m.ctx, n, "power off", BMC.Off)
	}
	return method, err
}

// eraseProgress estimates the time left from the rate so far.
func (c *cleaning) eraseProgress(plan DiskPlan) func(agentapi.Report) {
	var total int64
	for _, d := range plan.Written() {
		total += d.Size
	}
	start := time.Now()
	return func(r agentapi.Report) {
		c.update(func(p *CleanProgress) {
			p.Method = Printable(r.Method)
			if r.Bytes > total/1000 {
				p.Until = start.Add(time.Duration(float64(time.Since(start)) * float64(total) / float64(r.Bytes)))
			}
		})
	}
}

// erase is the one way in which a node comes to be nobody's. boot must be fresh from netboot.
func (m *Manager) erase(ctx context.Context, n *site.Node, boot *hub.Boot, plan DiskPlan, quick bool, progress func(agentapi.Report)) (method string, err error) {
	task := &agentapi.Erase{}
	for _, d := range plan.Written() {
		task.Disks = append(task.Disks, d.Name)
	}
	if err := m.DB.UpdateNode(n.Name, func(r *state.Node) {
		m.forgetRecordings(n, r.Holder)
		r.Image, r.Deployment, r.HostKey = "", 0, ""
		task.Quick = quick && !r.Secrets // which root could read from the raw disk
	}); err != nil {
		return "", err
	}
	report, err := boot.Run(ctx, hub.Job{Task: agentapi.Task{Erase: task}, Stall: m.Site().Timeouts.Stall, Progress: progress})
	if err != nil {
		return "", fmt.Errorf("erase: %w", err)
	}
	return Printable(report.Method), m.DB.UpdateNode(n.Name, func(r *state.Node) { r.Holder, r.Secrets = state.Nobody, false })
}
