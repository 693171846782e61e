package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

var errCancelled = errors.New("cancelled")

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

// Deploy starts a deployment, which goes on whatever becomes of its caller, and returns its ID.
func (m *Manager) Deploy(d state.Deployment, nodes []*site.Node) (int64, error) {
	if err := Check(d, len(nodes)); err != nil {
		return 0, err
	}
	_, clusterKey, err := pki.NewKey()
	if err != nil {
		return 0, err
	}
	d.ClusterKey, d.Started = string(clusterKey), time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	err = m.open(&d, nodes)
	return d.ID, err
}

// Check finds what is wrong with a deployment to so many nodes, as a client asked for it.
func Check(d state.Deployment, nodes int) error {
	for _, key := range d.Keys {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	return errors.Join(fault.Invalid.Wrap(d.Settings.Validate()), checkMinNodes(d.MinNodes, nodes))
}

func checkMinNodes(minimum, nodes int) error {
	if minimum < 0 || minimum > nodes {
		return fault.Invalid.Errorf("--min-nodes %d cannot be met with %d nodes", minimum, nodes)
	}
	return nil
}

// Retry deploys again the nodes of a finished deployment that are not ready. They join those that are.
// allow may refuse those nodes.
func (m *Manager) Retry(id int64, minNodes int, allow func([]*site.Node) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	d, err := m.DB.Deployment(id)
	if err != nil {
		return err
	}
	if d.Finished.IsZero() {
		return fault.Conflict.Errorf("deployment %d is still running", id)
	}
	targets, err := m.DB.Targets(id)
	if err != nil {
		return err
	}
	if err := checkMinNodes(minNodes, len(targets)); err != nil {
		return err
	}
	var names, taken []string
	for _, t := range targets {
		if t.Step != state.Ready && m.DB.Node(t.Node).Deployment > id {
			taken = append(taken, t.Node)
		} else if t.Step != state.Ready {
			names = append(names, t.Node)
		}
	}
	if len(taken) > 0 {
		return fault.Conflict.Errorf("%s: deployed again since deployment %d, and a retry would overwrite that; start a new deployment", nodeset.Fold(taken), id)
	}
	if len(names) == 0 {
		return fault.Conflict.Errorf("every node of deployment %d is ready; there is nothing to retry", id)
	}
	nodes, err := m.Resolve(nodeset.Fold(names))
	if err != nil {
		return err
	}
	if err := allow(nodes); err != nil {
		return err
	}
	d.MinNodes = minNodes
	return m.open(&d, nodes)
}

// open claims nodes for d, stores it, and sets it going. The caller holds m.mu.
func (m *Manager) open(d *state.Deployment, nodes []*site.Node) error {
	image, err := m.imageOf(*d)
	if err != nil {
		return err
	}
	if err := errors.Join(context.Cause(m.ctx), m.checkFree(d.Holder == state.SiteSystem, nodes...)); err != nil {
		return err
	}
	if err := m.checkFeasible(*d, image, nodes); err != nil {
		return err
	}
	if err := m.DB.StartDeployment(d, Names(nodes)); err != nil {
		return err
	}
	return m.launch(*d, image)
}

func (m *Manager) imageOf(d state.Deployment) (*images.Manifest, error) {
	v, err := m.DB.Version(d.Version)
	if err != nil {
		return nil, err
	}
	image, err := m.Store.SharedManifest(v.Image)
	if err != nil && v.Removed {
		err = fault.Conflict.Errorf("%s has been removed", catalog.Ref(v))
	}
	return image, err
}

func (m *Manager) resumeDeployments() error {
	unfinished, err := m.DB.UnfinishedDeployments()
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range unfinished {
		image, err := m.imageOf(d)
		if err != nil {
			return fmt.Errorf("resume deployment %d: %w", d.ID, err)
		}
		if err := errors.Join(m.DB.Log(d.ID, "", "resuming after a restart of the server"), m.launch(d, image)); err != nil {
			return err
		}
	}
	return nil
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

	r.m.mu.Lock()
	if r.m.ctx.Err() == nil {
		r.logFailure(r.m.DB.FinishDeployment(r.ID, r.summary()))
	}
	delete(r.m.running, r.ID)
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
	r.logFailure(r.m.DB.Advance(r.ID, *t, message))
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

// Cancel stops a deployment and waits until its nodes are free. Those that are ready stay so.
func (m *Manager) Cancel(ctx context.Context, id int64) error {
	m.mu.Lock()
	r := m.running[id]
	m.mu.Unlock()
	if r == nil {
		return fault.Conflict.Errorf("deployment %d is not running", id)
	}
	r.cancel(errCancelled)
	return m.await(ctx, id)
}

// await returns when a deployment is no longer running.
func (m *Manager) await(ctx context.Context, id int64) error {
	m.mu.Lock()
	r := m.running[id]
	m.mu.Unlock()
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Written returns how much of the image a node of a running deployment has on its disk, and the whole.
func (m *Manager) Written(id int64) (byNode func(string) int64, total int64) {
	m.mu.Lock()
	r := m.running[id]
	m.mu.Unlock()
	if r != nil {
		total, _ = r.image.Size()
	}
	return func(node string) int64 {
		if r == nil || r.nodes[node] == nil {
			return 0
		}
		return r.nodes[node].written.Load()
	}, total
}
