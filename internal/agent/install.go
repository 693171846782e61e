package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/swarm"
	"github.com/deployer-hpc/deployer/internal/uplink"
)

// installation is a complete system on a disk.
type installation struct {
	disk  string
	entry imaging.BootEntry
}

func withDisk(name string, use func(*imaging.Disk) error) error {
	disk, err := imaging.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(use(disk), disk.Close())
}

// linger is how long a node that has its image goes on feeding others, unless it has something else to do.
const linger = time.Minute

// forget lets go of the last installation.
func (a *Agent) forget() {
	if a.source != nil {
		a.source.Close()
	}
	a.installed, a.source = nil, nil
}

// install writes the boot loader last, so that an interrupted installation does not boot.
func (a *Agent) install(ctx context.Context, task string, in *agentapi.Install, written *atomic.Int64) (done agentapi.Installed, err error) {
	a.forget()
	manifest, err := uplink.Get[images.Manifest](ctx, a.server, agentapi.PathManifest+"?task="+task)
	if err != nil {
		return done, err
	}
	var previous *images.Manifest
	if in.Previous == manifest.Digest {
		previous = manifest
	} else if in.Previous != "" {
		if previous, err = uplink.Get[images.Manifest](ctx, a.server, agentapi.PathManifest+"?previous&task="+task); err != nil {
			return done, err
		}
	}
	source := &swarm.Node{Image: manifest, Server: a.server.Tracker(task), Key: in.SwarmKey, IP: a.Params.Addr.Addr(), Log: a.Log}
	a.source = source
	defer func() { time.AfterFunc(linger, source.Close) }()
	image := imaging.Image{Manifest: manifest, Previous: previous, Source: source, RootSize: in.RootSize, Scratch: in.Scratch, Written: written}
	a.Log.Info("writing", "image", manifest.Digest, "disk", in.Disk)
	// Or the firmware might boot an older system from one of these.
	for _, name := range in.Wipe {
		if err := withDisk(name, (*imaging.Disk).Wipe); err != nil {
			return done, err
		}
	}
	if in.Preload {
		return done, withDisk(in.Disk, func(disk *imaging.Disk) error { return disk.Preload(ctx, image) })
	}
	image.Kit = func(w io.Writer) error { return initrd.Archive(w, a.Kit) }
	entry := imaging.BootEntry{System: manifest.System, Params: in.KernelParams}
	err = withDisk(in.Disk, func(disk *imaging.Disk) (err error) {
		if in.SettingsOnly {
			entry.Root, err = disk.RootID()
		} else {
			entry.Root, err = disk.Write(ctx, image)
		}
		if err == nil {
			done, err = a.configure(disk, in, entry)
		}
		return err
	})
	return done, err
}

func (a *Agent) loadInstalled() error {
	if a.installed == nil {
		return errors.New("no system was installed in this boot")
	}
	entry := a.installed.entry
	return withDisk(a.installed.disk, func(disk *imaging.Disk) error {
		return disk.Mounted(func(dir string) error {
			var files [2]*os.File
			for i, name := range []string{entry.System.Kernel, entry.System.Initrd} {
				path, err := securejoin.SecureJoin(dir, name)
				if err != nil {
					return err
				}
				if files[i], err = os.Open(path); err != nil {
					return err
				}
				defer files[i].Close()
			}
			return a.Machine.Load(files[0], files[1], entry.Cmdline())
		})
	})
}
