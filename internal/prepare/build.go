package prepare

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/client"
	"github.com/deployer-hpc/deployer/internal/fault"
)

// Register returns the version that deploys the source with vars, and the
// settings to deploy it with. It builds the image unless the server has it.
func (s *Source) Register(ctx context.Context, server *client.Client, vars map[string]string, o build.Options) (api.Version, environments.Settings, error) {
	env, err := s.Evaluate(vars)
	if err != nil {
		return api.Version{}, environments.Settings{}, err
	}
	if s.Version != nil {
		return *s.Version, env.Settings, nil
	}
	image, err := imageOf(ctx, server, env, o)
	if err != nil {
		return api.Version{}, env.Settings, fmt.Errorf("build %s: %w", env.Name, err)
	}
	definition := s.define(env, vars)
	definition.Image = image.Digest
	v, err := server.Register(ctx, definition)
	return v, env.Settings, err
}

func imageOf(ctx context.Context, server *client.Client, env *environments.Environment, o build.Options) (api.Image, error) {
	key, err := env.Image.Key()
	if err != nil {
		return api.Image{}, fault.Invalid.Wrap(err)
	}
	if image, err := server.ImageOf(ctx, key); !o.Fresh && fault.KindOf(err) != fault.NotFound {
		return image, err
	}
	info, err := server.Info(ctx)
	if err != nil {
		return api.Image{}, err
	}
	o.Mirror, o.SecurityMirror = info.DebianMirror, info.DebianSecurityMirror
	o.Progress("building " + env.Name)
	built, err := build.Build(ctx, env.Image, o)
	if err != nil {
		return api.Image{}, err
	}
	defer built.Close()

	o.Progress(fmt.Sprintf("storing %s on the server", humanize.IBytes(uint64(built.Size))))
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		_, err := built.WriteTo(w)
		w.CloseWithError(err)
	}()
	return server.Upload(ctx, key, r)
}
