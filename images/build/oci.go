package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	registry "github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// CheckReference reports whether text can name an image in a registry.
func CheckReference(text string) error {
	if _, err := name.ParseReference(text); err != nil {
		return fmt.Errorf(`%.200q is not a container image; write one such as "quay.io/centos/centos:stream9", or a path that starts with "./" or "/"`, text)
	}
	return nil
}

func containerSource(ctx context.Context, r Recipe, opts Options) (source, error) {
	var image v1.Image
	var held *os.File
	var origin string
	platform := v1.Platform{OS: "linux", Architecture: r.Arch.OCI()}
	explain := func(err error) error {
		if refusal, ok := errors.AsType[*registry.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
			return fmt.Errorf("image %s: %w; check its name, and log in with `docker login` or `podman login`", r.OCI, err)
		}
		return fmt.Errorf("image %s: %w", r.OCI, err)
	}
	find := func(ctx context.Context) (id v1.Hash, err error) {
		if filepath.IsAbs(r.OCI) {
			image, held, err = localImage(ctx, r.OCI, platform)
		} else {
			image, err = registryImage(ctx, r.OCI, platform, opts)
		}
		if err == nil {
			id, err = image.ConfigName() // which covers the layers' content
		}
		if origin = id.String(); err == nil && !filepath.IsAbs(r.OCI) {
			origin, err = pinned(r.OCI, image)
		}
		if err != nil {
			return id, explain(err)
		}
		return id, nil
	}
	fetch := func(id v1.Hash) source {
		return cachedSource("oci "+id.String(), "fetching "+r.OCI, opts, func(ctx context.Context, w io.Writer) error {
			if err := flatten(ctx, w, image); err != nil {
				return explain(err)
			}
			return nil
		})
	}
	if opts.ByName && !filepath.IsAbs(r.OCI) {
		return source{id: "oci " + r.OCI, origin: &origin, open: func(ctx context.Context) (*Result, error) {
			id, err := find(ctx)
			if err != nil {
				return nil, err
			}
			return fetch(id).open(ctx)
		}}, nil
	}
	id, err := find(ctx)
	s := fetch(id)
	s.held, s.origin = held, &origin
	return s, err
}

func pinned(reference string, image v1.Image) (string, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return "", err
	}
	digest, err := image.Digest()
	return ref.Context().Digest(digest.String()).Name(), err
}

func registryImage(ctx context.Context, reference string, platform v1.Platform, opts Options) (v1.Image, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	for host, standIn := range opts.Mirrors.Registries {
		if known, err := name.NewRegistry(host); err == nil && known.Name() == ref.Context().RegistryStr() {
			if ref, err = name.ParseReference(standIn + strings.TrimPrefix(ref.Name(), known.Name())); err != nil {
				return nil, err
			}
			break
		}
	}
	return remote.Image(ref, remote.WithContext(ctx), remote.WithPlatform(platform),
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(transport(opts)))
}

// localImage opens PATH[#NAME]: an OCI layout, or what `docker save` wrote, which must stay open.
func localImage(ctx context.Context, reference string, platform v1.Platform) (v1.Image, *os.File, error) {
	path, wanted, _ := strings.Cut(reference, "#")
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		index, err := layout.ImageIndexFromPath(path)
		if err != nil {
			return nil, nil, fmt.Errorf("it is not an OCI layout: %w", err)
		}
		image, err := pick(index, wanted, platform)
		return image, nil, err
	}
	var tag *name.Tag
	if wanted != "" {
		parsed, err := name.NewTag(wanted)
		if tag = &parsed; err != nil {
			return nil, nil, err
		}
	}
	plain, err := plainTar(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	image, err := tarball.ImageFromPath(fdPath(plain), tag)
	if err != nil {
		_ = plain.Close()
		return nil, nil, fmt.Errorf("%w; it must be from `docker save`, with #NAME after its path if it holds several images. For a root file system use `tarball`", err)
	}
	return image, plain, nil
}

// pick finds the one image of an index that has the name, if one is wanted, and suits the platform.
func pick(index v1.ImageIndex, wanted string, platform v1.Platform) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	const nameKey = "org.opencontainers.image.ref.name"
	var names []string
	found := slices.DeleteFunc(slices.Clone(manifest.Manifests), func(d v1.Descriptor) bool {
		names = append(names, d.Annotations[nameKey])
		return wanted != "" && d.Annotations[nameKey] != wanted || d.Platform != nil && !d.Platform.Satisfies(platform)
	})
	switch {
	case len(found) != 1:
		return nil, fmt.Errorf("%d of its images fit %s; put #NAME after its path, with one of %q", len(found), platform, names)
	case !found[0].MediaType.IsIndex():
		return index.Image(found[0].Digest)
	}
	if index, err = index.ImageIndex(found[0].Digest); err != nil {
		return nil, err
	}
	return pick(index, "", platform)
}
