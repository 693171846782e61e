// Package bundle carries a version between sites as a container image, in a file or through a registry.
// Its one layer is the canonical tar, and a label has the rest.
package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/build/cache"
)

const (
	label  = "deployer.version"
	format = 1
)

// Contents is all that a bundle has besides the image.
type Contents struct {
	Format  int             `json:"format"`
	Version api.Version     `json:"version"`
	Record  *api.Deployment `json:"record,omitempty"`
}

// Bundle is a version on its way. One from Fetch must be closed.
type Bundle struct {
	Contents
	image v1.Image
	layer *os.File // or nil
}

// Close frees its temporary file.
func (b *Bundle) Close() { _ = b.layer.Close() }

// WriteTarZst writes an image's tar, compressed.
func WriteTarZst(ctx context.Context, server *client.Client, digest string, w io.Writer) error {
	z, err := zstd.NewWriter(w)
	if err != nil {
		return err
	}
	return errors.Join(server.Download(ctx, digest, z), z.Close())
}

// Fetch makes a bundle of a version on the server.
func Fetch(ctx context.Context, server *client.Client, v api.Version, record *api.Deployment) (_ *Bundle, err error) {
	v.Access = api.Access{}
	b := &Bundle{Format: format, Version: v, Record: record}
	info, err := server.Image(ctx, v.Image)
	if err != nil {
		return nil, err
	}
	if b.layer, err = cache.Temp(func(w io.Writer) error { return WriteTarZst(ctx, server, v.Image, w) }); err != nil {
		return nil, err
	}
	if err := b.assemble(arch.Arch(info.Arch)); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Bundle) assemble(need arch.Arch) error {
	size, err := b.layer.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(b.layer, 0, size)), nil },
		tarball.WithMediaType(types.OCILayerZStd))
	if err != nil {
		return err
	}
	if id, err := layer.DiffID(); err != nil || id.String() != b.Version.Image {
		return cmp.Or(err, errors.New("the server's copy of the image is damaged; an admin should run `deployer store check`"))
	}
	text, err := json.Marshal(b.Contents)
	if err != nil {
		return err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: need.OCI(), RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Labels: map[string]string{label: string(text)}},
	})
	if err == nil {
		b.image, err = mutate.AppendLayers(base, layer)
	}
	return err
}

// Write writes the bundle as `docker save` would.
func (b *Bundle) Write(w io.Writer) error {
	// Not every name of an environment is one that a container image may have.
	tag, err := name.NewTag(fmt.Sprintf("deployer:%s", strings.TrimPrefix(b.Version.Digest, "sha256:")))
	if err != nil {
		return err
	}
	return tarball.Write(tag, b.image, w)
}

func registry(ctx context.Context, reference string) (name.Reference, []remote.Option, error) {
	ref, err := name.ParseReference(reference, name.WithDefaultRegistry(""))
	if err == nil && ref.Context().RegistryStr() == "" {
		err = errors.New("it names no registry") // the library would take Docker Hub
	}
	if err != nil {
		err = fault.Invalid.Errorf("%.200q is not like registry.example.org/group/name:tag: %w", reference, err)
	}
	return ref, []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}, err
}

// CheckReference fails if Push could not use a reference.
func CheckReference(reference string) error {
	_, _, err := registry(context.Background(), reference)
	return err
}

// Push puts the bundle in a registry, and returns a reference to it that cannot move.
func (b *Bundle) Push(ctx context.Context, reference string) (string, error) {
	ref, options, err := registry(ctx, reference)
	if err == nil {
		err = remote.Write(ref, b.image, options...)
	}
	if err != nil {
		return "", err
	}
	digest, err := b.image.Digest()
	return ref.Context().Digest(digest.String()).Name(), err
}

// Pull finds a bundle in a registry.
func Pull(ctx context.Context, reference string) (*Bundle, error) {
	ref, options, err := registry(ctx, reference)
	if err != nil {
		return nil, err
	}
	image, err := remote.Image(ref, options...)
	if err != nil {
		return nil, err
	}
	return open(image, reference)
}

// Open opens what Write wrote.
func Open(path string) (*Bundle, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	image, err := tarball.ImageFromPath(path, nil)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s is damaged, or is not from `deployer env export`: %w", path, err)
	}
	return open(image, path)
}

func open(image v1.Image, from string) (*Bundle, error) {
	b := &Bundle{image: image}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	switch v := &b.Version; {
	case config.Config.Labels[label] == "" || len(config.RootFS.DiffIDs) != 1:
		err = errors.New("it is not from `deployer env export`; an environment takes any container image as its `oci`")
	case json.Unmarshal([]byte(config.Config.Labels[label]), &b.Contents) != nil, b.Format != format, environments.Digest(v.Image, v.Settings) != v.Digest:
		err = errors.New("it is damaged, or from a newer deployer")
	default:
		err = environments.CheckName(v.Name)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", from, err)
	}
	return b, nil
}

// Register makes the version the caller's, under another name if one is given.
func (b *Bundle) Register(ctx context.Context, server *client.Client, as string) (api.Version, error) {
	d := b.Version.Definition
	d.Name, d.Shipped, d.Origin.Imported = cmp.Or(strings.ToLower(as), d.Name), false, b.Version.Ref
	if err := environments.CheckName(d.Name); err != nil {
		return api.Version{}, fault.Invalid.Wrap(err)
	}
	// Even an image that the server has, since storing it again mends any damage there.
	layers, err := b.image.Layers()
	if err != nil {
		return api.Version{}, err
	}
	tar, err := layers[0].Uncompressed()
	if err != nil {
		return api.Version{}, err
	}
	defer tar.Close()
	watched := &watchedReader{r: tar}
	image, err := server.Upload(ctx, "", watched)
	if failure := watched.err.Load(); failure != nil {
		return api.Version{}, fault.Invalid.Errorf("the bundle's image cannot be read: %w", *failure)
	} else if err != nil {
		return api.Version{}, err
	} else if image.Digest != d.Image {
		return api.Version{}, fault.Invalid.Errorf("the bundle is damaged: its image is %s, not %.80s", image.Digest, d.Image)
	}
	return server.Register(ctx, d)
}

// watchedReader keeps an error that the HTTP client would blame on the server.
type watchedReader struct {
	r   io.Reader
	err atomic.Pointer[error]
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && err != io.EOF {
		w.err.Store(&err)
	}
	return n, err
}
