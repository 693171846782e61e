package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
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
		t.noteHardware()
		t.begin(state.Ready, "root can log in")
	case errors.Is(cause, errShutdown):
	case cause != nil:
		if t.Step == state.Write || t.Step == state.Configure || t.Step == state.Kexec || t.Step == state.Reboot {
			t.setProblem(t.Node, fmt.Sprintf("deployment %d was cancelled before its system was up", t.ID))
		}
		t.begin(state.Cancelled, cause.Error())
	default:
		t.setProblem(t.Node, err.Error())
		t.begin(state.Failed, err.Error())
	}
}

// noteHardware is for the deployment's record. It leaves out serial numbers.
func (t *target) noteHardware() {
	if h := t.m.DB.Node(t.Node).Hardware; h != nil {
		t.Hardware = &api.Hardware{Arch: Printable(string(h.Arch)), CPU: Printable(h.CPUModel), Cores: h.Cores, Memory: h.Memory}
		for _, d := range h.Disks {
			t.Hardware.Disks = append(t.Hardware.Disks, strings.TrimSpace(humanize.IBytes(uint64(d.Size))+" "+Printable(d.Model)))
		}
	}
}

func (r *run) setProblem(node, problem string) {
	r.logFailure(r.m.DB.UpdateNode(node, func(n *state.Node) { n.Problem = Printable(problem) }))
}

func (t *target) attempt(ctx context.Context) (err error) {
	record := t.m.DB.Node(t.Node)
	if record.Quarantine != "" {
		return quarantined(record.Quarantine)
	}
	if len(record.Adopted) == 0 && t.Holder != state.Admins {
		return permanentf("it was never adopted; an admin must run `deployer nodes adopt -n %s`", t.Node)
	}
	// A server that restarted may find the system written and on its way up.
	if (t.Step == state.Kexec || t.Step == state.Reboot) && record.Deployment == t.ID && record.Boot == "" {
		if t.awaitSystem(ctx, record.HostKey, t.m.Site().Timeouts.Kexec) != nil {
			err = t.bootDisk(ctx, record.HostKey)
		}
	} else {
		if t.SkipDeployed {
			if skipped, err := t.skip(ctx, record); skipped || err != nil {
				return err
			}
		}
		err = t.bringUp(ctx, record)
	}
	if err != nil {
		return err
	}
	return t.finish(ctx)
}

// bringUp takes the node through the agent to a system in which root can log in.
func (t *target) bringUp(ctx context.Context, record state.Node) error {
	if t.SettingsOnly {
		if err := checkSameImage(t.Deployment, t.image, record); err != nil {
			return permanent{err}
		}
	}
	// A system that is running is not stopped for a refusal that can be foreseen.
	if err := checkArch(t.image, record.Hardware); err != nil && record.HostKey != "" {
		return err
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
	if record.Hardware.Revision != agentapi.Revision {
		return errors.Join(errors.New("inspect: its agent is of another release; an admin must run `deployer kit build`"), t.m.endBoot(t.node))
	}
	erase := previous != state.Nobody && previous != t.Holder
	in, err := t.layOut(plan, previous != t.Holder)
	if err = cmp.Or(checkArch(t.image, record.Hardware), err); err == nil {
		err = t.m.checkAdopted(t.node, record, plan, t.Holder == state.Admins)
	}
	if err != nil {
		return fmt.Errorf("inspect: %w", err)
	}
	if erase {
		t.begin(state.Erase, "removing the previous system")
		if _, err := t.m.erase(ctx, t.node, boot, plan, t.m.Site().Cleaning.Quick || !previous.Private(), nil); err != nil {
			return err
		}
	}
	done, err := t.install(ctx, boot, in)
	if err != nil {
		return fmt.Errorf("write: %w", err)
	}
	// Debian's arm64 kernel has no kexec_file_load.
	return t.start(ctx, boot, done.HostKey, t.Cold || t.node.Arch == arch.Arm || done.OtherKernels || slices.Contains(record.NoKexec, t.image.System.KernelVersion))
}
