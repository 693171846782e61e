package prepare

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/client"
	"github.com/deployer-hpc/deployer/internal/fault"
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

	children []string // the references that led here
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
	if env.Image.From != "" {
		parent, err := p.parentOf(ctx, env)
		if err != nil {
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
	var built bool
	if definition.Image, built, err = p.imageOf(ctx, env); err != nil {
		return out, fmt.Errorf("build %s: %w", env.Name, err)
	}
	if built {
		out.Builds = append(out.Builds, env.Name)
	}
	if out.Version.Image = definition.Image; !p.DryRun {
		out.Version, err = p.Server.Register(ctx, definition)
	}
	return out, err
}

func (p Preparer) parentOf(ctx context.Context, env *environments.Environment) (Prepared, error) {
	ref := env.Image.From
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
	p.children, p.Build.Fresh = append(slices.Clip(p.children), ref), false
	return p.Prepare(ctx, source, nil)
}

// imageOf returns no digest where a dry run would have to build.
func (p Preparer) imageOf(ctx context.Context, env *environments.Environment) (digest string, built bool, _ error) {
	if env.Image.IsParent() {
		return p.Build.Parent.Digest, false, nil
	}
	info, err := p.Server.Info(ctx)
	if err != nil {
		return "", false, err
	}
	p.Build.Mirrors = info.Mirrors
	plan, err := build.Resolve(ctx, env.Image, p.Build)
	if err != nil {
		return "", false, fault.Invalid.Wrap(err)
	}
	defer plan.Close()
	if image, err := p.Server.ImageOf(ctx, plan.Key); !p.Build.Fresh && fault.KindOf(err) != fault.NotFound {
		return image.Digest, false, err
	}
	if p.DryRun {
		return "", true, nil
	}
	p.Build.Progress("building " + env.Name)
	result, err := plan.Build(ctx)
	if err != nil {
		return "", false, err
	}
	defer result.Close()

	p.Build.Progress(fmt.Sprintf("storing %s on the server", humanize.IBytes(uint64(result.Size))))
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		_, err := result.WriteTo(w)
		w.CloseWithError(err)
	}()
	image, err := p.Server.Upload(ctx, plan.Key, r)
	return image.Digest, true, err
}
