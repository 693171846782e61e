package deploy

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// skip takes a node into this deployment as it is, if its holder's system is up
// with the same version and settings. Only its ID and keys change.
func (t *target) skip(ctx context.Context, record state.Node) (skipped bool, _ error) {
	if same, err := t.m.runsAlready(t.Deployment, t.image, record); !same {
		return false, err
	}
	host := remote.Host{Addr: t.node.IP, Key: record.HostKey}
	// It shows this deployment if an earlier attempt was cut short.
	if !t.m.shows(ctx, host, record.Deployment) && !t.m.shows(ctx, host, t.ID) {
		return false, nil
	}
	// From here on a failure must not fall back to overwriting it.
	t.begin(state.Skip, "it runs this already, and is left as it is")
	config, err := t.m.systemConfig(t.Deployment, t.node)
	if err != nil {
		return true, err
	}
	keys, err := t.m.runOn(ctx, host, "cat "+system.AuthorizedKeysFile, nil)
	if err != nil {
		return true, permanent{err}
	}
	if _, err := t.m.runOn(ctx, host, system.Unpack, system.Pack(system.Rejoin(config, string(keys)))); err != nil {
		return true, permanent{err}
	}
	return true, t.m.DB.UpdateNode(t.Node, func(r *state.Node) { r.Deployment = t.ID })
}

// runsAlready tells whether a node was last given all that a deployment asks for.
func (m *Manager) runsAlready(d state.Deployment, image *images.Manifest, record state.Node) (bool, error) {
	if record.Deployment == 0 || record.Holder != d.Holder || record.Problem != "" || record.Image != image.Digest {
		return false, nil
	}
	old, err := m.DB.Deployment(record.Deployment)
	return err == nil && reflect.DeepEqual(old.Settings, d.Settings) && reflect.DeepEqual(old.Account, d.Account) && old.Cold == d.Cold, err
}

// shows tells whether a system is up now, and is that of a deployment.
func (m *Manager) shows(ctx context.Context, host remote.Host, deployment int64) bool {
	return m.checkSystem(ctx, host, deployment) == nil
}

func (m *Manager) checkSystem(ctx context.Context, host remote.Host, deployment int64) error {
	out, err := m.runOn(ctx, host, "cat "+system.DeploymentFile, nil)
	if id := strings.TrimSpace(string(out)); err == nil && id != strconv.FormatInt(deployment, 10) {
		return fmt.Errorf("it shows deployment %.20q", id)
	}
	return err
}
