package server

import (
	"bufio"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/state"
)

func imageView(m *images.Manifest, err error) (api.Image, error) {
	if err != nil {
		return api.Image{}, err
	}
	size, stored := m.Size()
	return api.Image{Digest: m.Digest, Kernel: m.System.KernelVersion, Arch: string(m.System.Arch), Size: size, Stored: stored}, nil
}

func (s *Server) findImage(c *call, in *struct {
	Recipe string `query:"recipe"`
	Digest string `query:"digest"`
}) (api.Image, error) {
	return imageView(s.catalog.Image(c.user, state.Image{Recipe: in.Recipe, Digest: in.Digest}))
}

func (s *Server) downloadImage(c *call, in *struct {
	Digest string `path:"digest"`
}) (func(huma.Context), error) {
	m, err := s.catalog.Readable(c.user, in.Digest)
	if err != nil {
		return nil, err
	}
	return func(ctx huma.Context) {
		ctx.SetHeader("Content-Type", "application/x-tar")
		w := bufio.NewWriterSize(ctx.BodyWriter(), 256<<10)
		if err := errors.Join(s.catalog.Store.WriteTar(w, m.Digest), w.Flush()); err != nil {
			s.log.Warn("an image was not sent whole", "image", m.Digest, "error", err)
			panic(http.ErrAbortHandler) // the answer has begun
		}
	}, nil
}

// upload takes its body as a stream, where huma would read it into memory.
type upload struct {
	Recipe string `query:"recipe" maxLength:"128"`
	tar    io.Reader
}

func (u *upload) Resolve(ctx huma.Context) []error {
	u.tar = ctx.BodyReader()
	return nil
}

func (s *Server) uploadImage(c *call, in *upload) (api.Image, error) {
	image, err := imageView(s.catalog.Upload(c, c.user, in.Recipe, in.tar))
	c.note("", image.Digest)
	return image, err
}

func versionView(v state.Version) api.Version {
	return api.Version{
		Name: v.Name, Description: v.Description, Image: v.Image, Source: v.Source, Vars: v.Vars, Settings: v.Settings, Shipped: v.Shipped,
		Parent: v.Parent, Inherited: v.Inherited,
		Ref: catalog.Ref(v), Owner: v.Owner, Number: v.Number, Digest: v.Digest, Author: v.Author, Created: v.Created,
	}
}

func (s *Server) listVersions(c *call, _ *struct{}) ([]api.Version, error) {
	versions, err := s.catalog.Versions(c.user)
	return convert(versions, versionView), err
}

func (s *Server) getVersion(c *call, in *struct {
	Ref string `query:"ref" required:"true"`
}) (api.Version, error) {
	v, err := s.catalog.Resolve(c.user, in.Ref)
	return versionView(v), err
}

func (s *Server) register(c *call, in *body[api.Definition]) (api.Version, error) {
	d := in.Body
	v, err := s.catalog.Register(c.user, state.Version{
		Name: d.Name, Description: d.Description, Image: d.Image, Source: d.Source, Vars: d.Vars, Settings: d.Settings, Shipped: d.Shipped,
		Parent: deploy.Printable(d.Parent), Inherited: d.Inherited,
	})
	return versionView(v), err
}
