package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/crypto/ssh"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// target takes one node through a deployment.
type target struct {
	*run
	state.Target
	node    *site.Node
	ctx     context.Context // ends with the run, or when the node is seized
	written atomic.Int64
}

func (t *target) begin(step state.Step, message string) { t.record(&t.Target, step, message) }

func (t *target) progress(r agentapi.Report) { t.written.Store(r.Bytes) }

func (t *target) deploy(ctx context.Context) {
	defer t.m.release(t.node)
	err := t.m.retry(ctx, func(number int) error {
		t.Attempt = number
		return t.attempt(ctx)
	}, func(err error) bool {
		if t.MinNodes > 0 && t.ready.Load() >= int64(t.MinNodes) {
			return false
		}
		t.note(t.Node, fmt.Sprintf("attempt %d failed, trying again: %v", t.Attempt, err))
		return true
	})
	switch cause := context.Cause(ctx); {
	case err == nil:
		t.ready.Add(1)
		t.setProblem(t.Node, "")
		t.begin(state.Ready, "root can log in")
	case errors.Is(cause, errShutdown):
	case cause != nil:
		if t.Step == state.Write || t.Step == state.Kexec || t.Step == state.Reboot {
			t.setProblem(t.Node, fmt.Sprintf("deployment %d was cancelled before its system was up", t.ID))
		}
		t.begin(state.Cancelled, cause.Error())
	default:
		t.setProblem(t.Node, err.Error())
		t.begin(state.Failed, err.Error())
	}
}

func (r *run) setProblem(node, problem string) {
	r.logFailure(r.m.DB.UpdateNode(node, func(n *state.Node) { n.Problem = Printable(problem) }))
}

func (t *target) attempt(ctx context.Context) error {
	record, err := t.m.DB.Node(t.Node)
	if err != nil {
		return err
	}
	if record.Quarantine != "" {
		return quarantined(record.Quarantine)
	}
	mayAdopt := t.Holder == state.Admins
	if len(record.Adopted) == 0 && !mayAdopt {
		return permanentf("it was never adopted; an admin must run `deployer nodes adopt -n %s`", t.Node)
	}
	// A server that restarted may find the system written and on its way up.
	if (t.Step == state.Kexec || t.Step == state.Reboot) && record.Deployment == t.ID && record.Boot == "" {
		if t.awaitSystem(ctx, record.HostKey, t.m.Site.Timeouts.Kexec) == nil {
			return nil
		}
		return t.bootDisk(ctx, record.HostKey)
	}

	if t.SkipDeployed {
		if skipped, err := t.skip(ctx, record); skipped || err != nil {
			return err
		}
	}

	previous := record.Holder
	boot, err := t.reach(ctx, record)
	if err != nil {
		return err
	}
	t.begin(state.Inspect, "the agent is up; looking at the disks")
	record, plan, err := t.m.planNode(ctx, t.node, boot)
	if err != nil {
		return err
	}
	rootSize, err := imaging.RootSize(t.image, plan.System.Size, t.node.RootSize)
	if err != nil {
		return permanentf("inspect: disk %s is too small: %w", plan.System, err)
	}
	if err := t.m.checkAdopted(t.node, record, plan, mayAdopt); err != nil {
		return fmt.Errorf("inspect: %w", err)
	}
	if previous != state.Nobody && previous != t.Holder {
		t.begin(state.Erase, "removing the previous system")
		if _, err := t.m.erase(ctx, t.node, boot, plan, t.m.Site.Cleaning.Quick || !previous.Private(), nil); err != nil {
			return err
		}
	}
	hostKey, err := t.write(ctx, boot, plan, rootSize)
	if err != nil {
		return fmt.Errorf("write: %w", err)
	}
	return t.start(ctx, boot, hostKey, t.Cold || slices.Contains(record.NoKexec, t.image.System.KernelVersion))
}

func (t *target) write(ctx context.Context, boot *hub.Boot, plan DiskPlan, rootSize int64) (hostKey string, err error) {
	config, err := t.systemConfig()
	if err != nil {
		return "", err
	}
	install := &agentapi.Install{
		Disk:         plan.System.Name,
		RootSize:     rootSize,
		KernelParams: append(t.node.ConsoleParams(), t.Settings.KernelParams...),
		System:       config,
	}
	for _, d := range plan.Erase {
		install.Wipe = append(install.Wipe, d.Name)
	}
	job := hub.Job{Task: agentapi.Task{Install: install}, Image: t.image, Sent: new(atomic.Int64), Stall: t.m.Site.Timeouts.Stall, Progress: t.progress}
	if len(t.nodes) > 1 || t.Holder == state.SiteSystem { // which is deployed node by node
		job.Group = fmt.Sprint(t.Holder)
	}
	// From the first byte on, the node is this holder's.
	if err := t.m.DB.UpdateNode(t.Node, func(r *state.Node) {
		install.Previous = r.Image
		r.Holder, r.Image, r.Deployment, r.HostKey = t.Holder, t.image.Digest, 0, ""
	}); err != nil {
		return "", err
	}
	if job.Previous = t.image; install.Previous != t.image.Digest {
		if job.Previous, err = t.m.Store.Manifest(install.Previous); err != nil { // there is none, or it has been removed
			install.Previous = ""
		}
	}
	size, stored := t.image.Size()
	t.written.Store(0)
	t.begin(state.Write, fmt.Sprintf("writing %s (%s compressed) to %s", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(stored)), plan.System.Name))
	report, err := boot.Run(ctx, job)
	t.Sent += job.Sent.Load()
	if errors.Is(err, hub.ErrStore) {
		return "", permanentf("%w; build the environment again with --fresh", err)
	} else if err != nil {
		return "", err
	}
	// It goes into known_hosts files, so nothing but the key may come with it.
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(report.HostKey))
	if err != nil {
		return "", fmt.Errorf("the agent's host key: %w", err)
	}
	hostKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	return hostKey, t.m.DB.UpdateNode(t.Node, func(r *state.Node) { r.Deployment, r.HostKey = t.ID, hostKey })
}

func (r *run) mtu(n *site.Node) int { return cmp.Or(r.Settings.MTU, n.Network.MTU) }

func (t *target) systemConfig() (system.Config, error) {
	clusterKey, err := pki.ParseKey([]byte(t.ClusterKey))
	if err != nil {
		return system.Config{}, err
	}
	network := t.node.Network
	c := system.Config{
		Deployment:     strconv.FormatInt(t.ID, 10),
		Hostname:       t.Node,
		Domain:         network.Domain,
		Addr:           netip.PrefixFrom(t.node.IP, network.Subnet.Bits()),
		Gateway:        network.Gateway,
		DNS:            network.DNS,
		MTU:            t.mtu(t.node),
		AuthorizedKeys: append([]string{t.m.Systems.AuthorizedKey(), pki.AuthorizedKey(clusterKey) + " deployer-cluster"}, t.Keys...),
		ClusterKey:     t.ClusterKey,
		MPI:            t.Settings.MPI,
	}
	for _, s := range t.Settings.Sysctl {
		c.Sysctl = append(c.Sysctl, s.Key+" = "+s.Value)
	}
	return c, nil
}
