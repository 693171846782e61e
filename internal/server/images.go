package server

import (
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/tree"
	"github.com/deployer-hpc/deployer/internal/state"
)

func imageView(m *images.Manifest, err error) (api.Image, error) {
	if err != nil {
		return api.Image{}, err
	}
	size, stored := m.Size()
	return api.Image{Digest: m.Digest, Kernel: m.System.KernelVersion, KernelPath: m.System.Kernel, InitrdPath: m.System.Initrd,
		Arch: string(m.System.Arch), Size: size, Stored: stored}, nil
}

func (s *Server) findImage(c *call, in *struct {
	Recipe string `query:"recipe"`
	Digest string `query:"digest"`
}) (api.Image, error) {
	if in.Digest != "" {
		return imageView(s.catalog.Readable(c.user, in.Digest))
	}
	return imageView(s.catalog.Image(c.user, state.Image{Recipe: in.Recipe}))
}

// ByDigest is exported for huma.
type ByDigest struct {
	Digest string `path:"digest"`
}

// download answers with part of an image, if the caller may read that.
func (s *Server) download(c *call, digest string, write func(io.Writer) error) (func(huma.Context), error) {
	_, err := s.catalog.Readable(c.user, digest)
	return s.stream(c, "application/octet-stream", write), err
}

// stream answers with what write writes. It takes turns with the user's other long answers, and not with their short calls.
func (s *Server) stream(c *call, contentType string, write func(io.Writer) error) func(huma.Context) {
	return func(ctx huma.Context) {
		c.park()
		free, err := s.rations.downloads.Take(c, c.user.Name)
		if err == nil {
			defer free()
			ctx.SetHeader("Content-Type", contentType)
			err = write(ctx.BodyWriter())
		}
		if err != nil {
			s.log.Error("an answer was not sent whole", "operation", ctx.Operation().OperationID, "user", c.user.Name, "error", err)
			panic(http.ErrAbortHandler) // it has begun
		}
	}
}

func (s *Server) downloadImage(c *call, in *ByDigest) (func(huma.Context), error) {
	return s.download(c, in.Digest, func(w io.Writer) error { return s.catalog.Store.WriteTar(w, in.Digest) })
}

func (s *Server) downloadIndex(c *call, in *ByDigest) (func(huma.Context), error) {
	return s.download(c, in.Digest, func(w io.Writer) error {
		index, err := s.catalog.Store.Index(in.Digest)
		if err != nil {
			return err
		}
		defer index.Close()
		_, err = io.Copy(w, index)
		return err
	})
}

func (s *Server) downloadFile(c *call, in *struct {
	ByDigest
	Path string `query:"path" required:"true"`
}) (func(huma.Context), error) {
	var content io.Reader
	answer, err := s.download(c, in.Digest, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil {
		return nil, err
	}
	image, err := s.catalog.Store.Open(in.Digest)
	if err != nil {
		return nil, err
	}
	f := image.Find(in.Path)
	if f == nil || f.Type != tree.File {
		return nil, fault.NotFound.Errorf("the image has no such regular file")
	}
	content = image.Content(*f)
	return answer, nil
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
