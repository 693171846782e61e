package prepare

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
)

// maxDepth is how many environments may extend each other.
const maxDepth = 16

// Prepared is an environment as it is to be deployed.
type Prepared struct {
	Version  api.Version // of a dry run, only the Image, and that only if it is built
	Settings environments.Settings
	Builds   []string // the environments whose images were built, or would be
}

// Preparer registers environments on a server.
type Preparer struct {
	Server *client.Client
	Build  build.Options
	DryRun bool // build and register nothing
	Lock   bool // write the source's lock anew

	children []string // the references that led here
	name     string   // of what is being built
}

// Prepare returns the version that deploys the source with vars. It builds the image unless the server has it.
func (p Preparer) Prepare(ctx context.Context, s *Source, vars map[string]string) (Prepared, error) {
	env, err := s.Evaluate(vars)
	if err != nil {
		return Prepared{}, err
	}
	if s.Version != nil {
		return Prepared{Version: *s.Version, Settings: env.Settings}, nil
	}
	definition, out := s.define(env, vars), Prepared{Settings: env.Settings}
	var locked *lock
	if !p.Lock {
		if locked, err = s.readLock(); err != nil {
			return out, err
		}
	}
	var parent Prepared
	if env.Image.From != "" {
		if parent, err = p.parentOf(ctx, env, locked); err != nil {
			return out, err
		}
		definition.Parent, definition.Inherited = parent.Version.Ref, parent.Settings
		definition.Settings, out.Settings = definition.Settings.Extending(parent.Settings), out.Settings.Extending(parent.Settings)
		if out.Builds = parent.Builds; parent.Version.Image == "" {
			out.Builds = append(out.Builds, env.Name)
			return out, nil
		}
		p.Build.Parent = &build.Parent{Digest: parent.Version.Image, Write: func(ctx context.Context, w io.Writer) error {
			return p.Server.Download(ctx, parent.Version.Image, w)
		}}
	}
	// The site's build of a shipped environment serves everyone until an admin renews it.
	p.Build.ByName = s.Shipped
	made, err := p.imageOf(ctx, s, env, locked, parent.Version)
	if err != nil {
		return out, fmt.Errorf("build %s: %w", env.Name, err)
	}
	if definition.Image, definition.Origin = made.digest, (api.Origin{Source: made.source, Lock: made.lock}); made.built {
		out.Builds = append(out.Builds, env.Name)
	}
	if out.Version.Image = definition.Image; !p.DryRun {
		out.Version, err = p.Server.Register(ctx, definition)
	}
	return out, err
}

func (p Preparer) parentOf(ctx context.Context, env *environments.Environment, locked *lock) (Prepared, error) {
	ref := env.Image.From
	if locked != nil && locked.Asked == ref {
		if v, err := p.Server.Version(ctx, locked.Source); err == nil {
			return Prepared{Version: v, Settings: v.Settings}, nil
		}
	}
	switch {
	case strings.EqualFold(ref, env.Name):
		return Prepared{}, fault.Invalid.Errorf("%s would extend its own last version at each build; rename it, or name a version, as in %q", env.Name, ref+"@1")
	case slices.Contains(p.children, ref) || len(p.children) >= maxDepth:
		return Prepared{}, fault.Invalid.Errorf("environments extend each other in a circle, or more than %d deep: %s", maxDepth, strings.Join(append(p.children, ref), " -> "))
	}
	source, err := Find(ctx, p.Server, ref)
	if err != nil {
		return Prepared{}, fmt.Errorf("%s extends %s: %w", env.Name, ref, err)
	}
	p.children, p.Build.Fresh, p.Lock = append(slices.Clip(p.children), ref), false, false
	return p.Prepare(ctx, source, nil)
}

// image is one that the server has. It has no digest where a dry run would have to build.
type image struct {
	digest, source, lock string
	built                bool
}

func (p Preparer) imageOf(ctx context.Context, s *Source, env *environments.Environment, locked *lock, parent api.Version) (image, error) {
	if env.Image.IsParent() && !p.Lock && (locked == nil || locked.Image == parent.Image) {
		return image{digest: parent.Image, source: "parent " + parent.Image}, nil
	}
	info, err := p.Server.Info(ctx)
	if err != nil {
		return image{}, err
	}
	p.Build.Mirrors, p.name = info.Mirrors, env.Name
	if p.Lock {
		return p.lockingImage(ctx, env.Image, LockPath(s.Path), parent.Digest)
	} else if locked != nil {
		made, err := p.lockedImage(ctx, env.Image, locked)
		made.lock = locked.text
		return made, err
	}
	plan, err := build.Resolve(ctx, env.Image, p.Build)
	if err != nil {
		return image{}, fault.Invalid.Wrap(err)
	}
	defer plan.Close()
	if found, err := p.Server.ImageOf(ctx, plan.Key); !p.Build.Fresh && fault.KindOf(err) != fault.NotFound {
		return image{digest: found.Digest, source: plan.Origin()}, err
	}
	return p.buildAndStore(ctx, plan, plan.Key)
}

// buildAndStore has the server find the image under a key, if one is given.
func (p Preparer) buildAndStore(ctx context.Context, plan *build.Plan, key string) (image, error) {
	if p.DryRun {
		return image{built: true}, nil
	}
	p.Build.Progress("building " + p.name)
	result, err := plan.Build(ctx)
	if err != nil {
		return image{}, err
	}
	defer result.Close()

	p.Build.Progress(fmt.Sprintf("storing %s on the server", humanize.IBytes(uint64(result.Size))))
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		_, err := result.WriteTo(w)
		w.CloseWithError(err)
	}()
	stored, err := p.Server.Upload(ctx, key, r)
	return image{digest: stored.Digest, source: plan.Origin(), built: true}, err
}
