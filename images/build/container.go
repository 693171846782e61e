package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/images/tree"
)

// flatten writes a container image as the tree of a machine.
func flatten(ctx context.Context, w io.Writer, image v1.Image) error {
	config, err := image.ConfigFile()
	if err != nil {
		return err
	}
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		return fmt.Errorf("it has %d layers, and its configuration names %d", len(layers), len(config.RootFS.DiffIDs))
	}
	files, sections := make([]*os.File, len(layers)), make([]*io.SectionReader, len(layers))
	defer func() {
		for _, f := range files {
			_ = f.Close()
		}
	}()
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(4)
	for i, layer := range layers {
		g.Go(func() (err error) {
			if files[i], err = fetchLayer(ctx, layer, config.RootFS.DiffIDs[i]); err != nil {
				return fmt.Errorf("layer %d: %w", i+1, err)
			}
			size, err := files[i].Seek(0, io.SeekEnd)
			sections[i] = io.NewSectionReader(files[i], 0, size)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	a, err := tree.Stack(sections)
	if err == nil {
		err = liberate(a, config.Config.Env)
	}
	if err == nil {
		_, err = a.WriteTo(w)
	}
	return err
}

func fetchLayer(ctx context.Context, layer v1.Layer, want v1.Hash) (*os.File, error) {
	content, err := layer.Uncompressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	defer context.AfterFunc(ctx, func() { _ = content.Close() })()
	sum := sha256.New()
	f, err := spool(io.TeeReader(content, sum))
	if err == nil && fmt.Sprintf("%x", sum.Sum(nil)) != want.Hex {
		_ = f.Close()
		return nil, fmt.Errorf("it is damaged: its content is not %s", want)
	}
	return f, err
}

// containerMasks are units that base images mask, and that a machine needs.
var containerMasks = []string{
	"console-getty.service", "dev-hugepages.mount", "getty.target", "sys-fs-fuse-connections.mount", "systemd-logind.service",
	"systemd-machine-id-commit.service", "systemd-random-seed.service", "systemd-remount-fs.service",
	"systemd-udev-trigger.service", "systemd-udevd.service",
}

// liberate removes what makes a tree a container's, and keeps its variables for logins.
func liberate(a *tree.Archive, env []string) error {
	for _, name := range []string{".dockerenv", "run/.containerenv", "run/nologin", "usr/sbin/policy-rc.d"} {
		a.Remove(name)
	}
	for _, unit := range containerMasks {
		if e, _ := a.Lstat(unitDir + unit); e.Link == os.DevNull {
			a.Remove(e.Path)
		}
	}
	text := ""
	for _, variable := range env {
		// pam_env has no way to quote these characters.
		name, value, _ := strings.Cut(variable, "=")
		if !slices.Contains([]string{"container", "HOME", "HOSTNAME", "TERM"}, name) && !strings.ContainsAny(variable, "\"#\\\n") {
			text += name + `="` + value + "\"\n"
		}
	}
	if old := strings.TrimSpace(readText(a, environmentFile)); text != "" {
		if err := a.Put(plainFile(environmentFile), []byte(strings.TrimLeft(old+"\n"+text, "\n"))); err != nil {
			return err
		}
	}
	return maskNoise(a)
}

const unitDir = "etc/systemd/system/"

// maskNoise stops the units that would start work in the middle of a measurement.
func maskNoise(a *tree.Archive) error {
	for _, unit := range []string{
		"apt-daily.timer", "apt-daily-upgrade.timer", "dnf-makecache.timer", "dpkg-db-backup.timer",
		"e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer", "man-db.timer",
	} {
		if err := a.Put(symlink(unitDir+unit, os.DevNull), nil); err != nil {
			return err
		}
	}
	return nil
}
