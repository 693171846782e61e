package deploy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/crypto/ssh"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/state"
)

func checkArch(image *images.Manifest, hardware *agentapi.Hardware) error {
	if need := image.System.Arch; hardware != nil && !hardware.Arch.Runs(need) {
		return permanentf("the image needs an %s processor, and the node's %s is %s; choose other nodes, or another image",
			need, Printable(hardware.CPUModel), Printable(string(hardware.Arch)))
	}
	return nil
}

// layOut says where things go on the system disk, which is as the holder left it unless it is about to be erased.
func (t *target) layOut(plan DiskPlan, erased bool) (_ *agentapi.Install, err error) {
	disk, wanted := plan.System, t.Settings.Scratch
	in := &agentapi.Install{Disk: disk.Name, SettingsOnly: t.SettingsOnly, SecureBoot: t.node.SecureBoot}
	if !erased && (wanted == nil || *wanted) {
		in.Scratch = disk.Scratch
	}
	create := in.Scratch == 0 && wanted != nil && *wanted
	switch {
	case t.SettingsOnly && create:
		return nil, permanentf("it has no scratch partition, and making one takes a deployment without --settings-only")
	case t.SettingsOnly:
		return in, nil
	case create:
		in.RootSize, in.Scratch, err = imaging.Split(t.image, disk.Size, t.node.RootSize)
	case in.Scratch == 0:
		in.RootSize, err = imaging.RootSize(t.image, disk.Size, t.node.RootSize)
	default:
		if in.RootSize, err = imaging.RootSizeBefore(t.image, in.Scratch, t.node.RootSize); err != nil {
			return nil, permanentf("the image does not fit before /scratch: %w; disk { scratch = false } gives up /scratch and its files", err)
		}
	}
	if err != nil {
		return nil, permanentf("disk %s is too small: %w", disk, err)
	}
	for _, d := range plan.Erase {
		in.Wipe = append(in.Wipe, d.Name)
	}
	return in, nil
}

// install has the agent put the image on the disk, or only new settings.
func (t *target) install(ctx context.Context, boot *hub.Boot, in *agentapi.Install) (done agentapi.Installed, err error) {
	if in.System, err = t.m.systemConfig(t.Deployment, t.node); err != nil {
		return done, err
	}
	in.KernelParams = append(t.node.ConsoleParams(), t.Settings.Cmdline()...)
	job := hub.Job{Task: agentapi.Task{Install: in}, Image: t.image, Sent: new(atomic.Int64), Stall: t.m.Site().Timeouts.Stall, Progress: t.progress}
	if t.SettingsOnly {
		t.begin(state.Configure, "applying the settings; the files stay")
	} else if err := t.beginWriting(&job); err != nil {
		return done, err
	}
	report, err := boot.Run(ctx, job)
	t.Sent += job.Sent.Load()
	switch {
	case errors.Is(err, hub.ErrStore):
		return done, permanentf("%w; build the environment again with --fresh", err)
	case err != nil && strings.Contains(err.Error(), agentapi.ErrConfigure.Error()): // only its text comes from the node
		return done, permanent{err}
	case err != nil:
		return done, err
	}
	// Nodes that feed each other finish together, and what follows would swamp the server.
	if err := t.m.starts.Wait(ctx, t.Holder); err != nil {
		return done, err
	}
	if report.HostKey, err = cleanHostKey(report.HostKey); err != nil {
		return done, err
	}
	return report.Installed, t.m.DB.UpdateNode(t.Node, func(r *state.Node) { r.Deployment, r.HostKey = t.ID, report.HostKey })
}

// cleanHostKey is for known_hosts files, into which nothing but the key may come.
func cleanHostKey(reported string) (string, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(reported))
	if err != nil {
		return "", fmt.Errorf("the agent's host key: %w", err)
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), nil
}

// beginWriting makes the node this holder's, and tells the job where chunks can be had.
func (t *target) beginWriting(job *hub.Job) (err error) {
	in := job.Task.Install
	if len(t.nodes) > 1 || t.Holder == state.SiteSystem { // which is deployed node by node
		job.Group = fmt.Sprint(t.Holder)
	}
	if err := t.m.DB.UpdateNode(t.Node, func(r *state.Node) {
		in.Previous, job.Switch = r.Image, r.Hardware.Switch
		r.Holder, r.Image, r.Deployment, r.HostKey = t.Holder, t.image.Digest, 0, ""
		r.Secrets = r.Secrets || len(in.System.Secrets) > 0
	}); err != nil {
		return err
	}
	if job.Previous = t.image; in.Previous != t.image.Digest {
		if job.Previous, err = t.m.Store.SharedManifest(in.Previous); err != nil { // there is none, or it has been removed
			in.Previous = ""
		}
	}
	size, stored := t.image.Size()
	t.written.Store(0)
	t.begin(state.Write, fmt.Sprintf("writing %s (%s compressed) to %s", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(stored)), in.Disk))
	return nil
}
