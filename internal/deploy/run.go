package deploy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/state"
)

// run is a deployment in progress.
type run struct {
	m *Manager
	state.Deployment
	image  *images.Manifest
	nodes  map[string]*target // those that are still to be deployed
	ready  atomic.Int64
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// launch works on every unfinished target of d. The caller holds m.mu.
func (m *Manager) launch(d state.Deployment, image *images.Manifest) error {
	targets, err := m.DB.KeepTargets(d.ID)
	if err != nil {
		return err
	}
	r := &run{m: m, Deployment: d, image: image, nodes: map[string]*target{}, done: make(chan struct{})}
	var ctx context.Context
	ctx, r.cancel = context.WithCancelCause(m.ctx)
	for _, t := range targets {
		n, known := m.Site().Node(t.Node)
		switch {
		case t.Step == state.Ready:
			r.ready.Add(1)
		case t.Step.Final():
		case !known:
			r.record(&t, state.Failed, "it is no longer in the site file")
		default:
			ctx, cancel := context.WithCancelCause(ctx)
			r.nodes[t.Node] = &target{run: r, Target: t, node: n, ctx: ctx}
			m.busy[t.Node] = &operation{state: Deploying, deployment: d.ID, holder: d.Holder, cancel: cancel}
		}
	}
	m.running[d.ID] = r
	m.wg.Go(func() {
		defer r.cancel(nil)
		r.drive(ctx)
	})
	return nil
}

// lull is how long no node must have become ready before those that are learn of each other, while others are still under way.
func (r *run) lull() time.Duration {
	return 10*time.Second + time.Duration(len(r.nodes))*10*time.Millisecond
}

func (r *run) drive(ctx context.Context) {
	var wg sync.WaitGroup
	for _, t := range r.nodes {
		wg.Go(func() { t.deploy(t.ctx) })
	}
	settled := make(chan struct{})
	go func() {
		wg.Wait()
		close(settled)
	}()
	for introduced, before, waiting := r.ready.Load(), int64(-1), true; waiting; {
		select {
		case <-settled:
			waiting = false
		case <-time.After(r.lull()):
			ready := r.ready.Load()
			if ready == before && ready != introduced {
				introduced = ready
				r.introduce(ctx, r.members())
			}
			before = ready
		}
	}
	// Nodes that were ready before a cancellation stay so, and need their host files all the same.
	r.conclude(r.m.ctx)

	if r.m.ctx.Err() == nil {
		r.m.persist("a deployment", func() error { return r.m.DB.FinishDeployment(r.ID, r.summary()) })
	}
	r.m.mu.Lock()
	if r.m.running[r.ID] == r { // it may have been retried already
		delete(r.m.running, r.ID)
	}
	r.m.mu.Unlock()
	close(r.done)
	r.m.Changed.Broadcast()
}

func (r *run) summary() string {
	targets, err := r.m.DB.Targets(r.ID)
	r.logFailure(err)
	return fmt.Sprintf("finished: %d of %d nodes ready", r.ready.Load(), len(targets))
}

// record stores that a node reached a step. For the steps that end in failure, message is the error.
func (r *run) record(t *state.Target, step state.Step, message string) {
	if slices.Contains(state.Steps, t.Step) {
		spent := map[state.Step]time.Duration{}
		maps.Copy(spent, t.Spent)
		spent[t.Step] += time.Since(t.Since)
		t.Spent = spent
	}
	t.Step, t.Since, t.Error = step, time.Now(), ""
	message = Printable(message)
	if step == state.Failed {
		t.Error = message
	}
	if advance := func() error { return r.m.DB.Advance(r.ID, *t, message) }; step.Final() {
		r.m.persist("a node's deployment", advance)
	} else {
		r.logFailure(advance())
	}
	r.m.Changed.Broadcast()
}

func (r *run) note(node, message string) {
	r.logFailure(r.m.DB.Log(r.ID, node, Printable(message)))
	r.m.Changed.Broadcast()
}

func (r *run) logFailure(err error) {
	if err != nil {
		r.m.Log.Error("cannot record a deployment's progress", "deployment", r.ID, "error", err)
	}
}
