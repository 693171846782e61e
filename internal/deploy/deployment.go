package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	const maxSize = 2 << 20
	if text, _ := json.Marshal(d); len(text) > maxSize {
		return fault.Invalid.Errorf("its settings, variables and keys take over %d MiB", maxSize>>20)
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
