package deploy

import (
	"context"
	"fmt"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/notify"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// operation is the one thing that a node is doing.
type operation struct {
	state      NodeState
	what       string // completes "node-1: busy with …"
	deployment int64
	holder     state.Holder            // for whom it is done
	cancel     context.CancelCauseFunc // nil if it is short, or must not be interrupted
	over       notify.Signal
}

// checkFree fails if any of the nodes is busy or, unless the work is part of that, being cleaned. The caller holds m.mu.
func (m *Manager) checkFree(forCleaning bool, nodes ...*site.Node) error {
	var first string
	var taken []string
	for _, n := range nodes {
		var what string
		switch op := m.busy[n.Name]; {
		case m.cleaning[n.Name] != nil && !forCleaning:
			what = "its cleaning; try again when that is over"
		case op == nil:
			continue
		case op.deployment != 0:
			what = fmt.Sprintf("deployment %d; wait for it, or run `deployer cancel %[1]d`", op.deployment)
		default:
			what = op.what + "; try again when that is over"
		}
		if first == "" || first == what {
			first, taken = what, append(taken, n.Name)
		}
	}
	if first != "" {
		return fault.Conflict.Errorf("%s: busy with %s", nodeset.Fold(taken), first)
	}
	return nil
}

// preempt takes a node for its cleaning, once it has stopped what the node was doing.
func (m *Manager) preempt(n *site.Node, why error) error {
	for {
		m.mu.Lock()
		current := m.busy[n.Name]
		if current == nil {
			m.busy[n.Name] = &operation{state: Cleaning, what: "its cleaning"}
			m.mu.Unlock()
			return nil
		}
		over := current.over.Next()
		if m.mu.Unlock(); current.cancel != nil {
			current.cancel(why)
		}
		select {
		case <-over:
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		}
	}
}

func (m *Manager) release(n *site.Node) {
	m.mu.Lock()
	m.busy[n.Name].over.Broadcast()
	delete(m.busy, n.Name)
	m.mu.Unlock()
	m.Settled.Broadcast()
}

// workingFor returns for whom a node is being worked on.
func (m *Manager) workingFor(n *site.Node) state.Holder {
	m.mu.Lock()
	defer m.mu.Unlock()
	if op := m.busy[n.Name]; op != nil {
		return op.holder
	}
	return state.Admins
}

// exclusively runs work as the node's one operation.
func (m *Manager) exclusively(n *site.Node, op *operation, work func() error) error {
	m.mu.Lock()
	err := m.checkFree(false, n)
	if err == nil {
		m.busy[n.Name] = op
	}
	m.mu.Unlock()
	if err != nil {
		return err
	}
	defer m.release(n)
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", n.Name, err)
	}
	return nil
}

// systemOf returns the record of a node that has a system which holder may use.
func (m *Manager) systemOf(n *site.Node, holder state.Holder) (state.Node, error) {
	record := m.DB.Node(n.Name)
	if record.HostKey == "" || record.Quarantine != "" || holder != state.Admins && record.Holder != holder {
		return record, fault.Conflict.Errorf("it has no system of yours; deploy one first")
	}
	return record, nil
}

// interruptibly runs work as the node's one operation, which ends with ctx, the server or the reservation.
func (m *Manager) interruptibly(ctx context.Context, n *site.Node, what string, holder state.Holder, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.ctx, func() { cancel(context.Cause(m.ctx)) })()
	return m.exclusively(n, &operation{what: what, holder: holder, cancel: cancel}, func() error { return work(ctx) })
}
