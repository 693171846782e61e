package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// revision changes whenever the same recipe would give a different image.
const revision = "1"

// Plan is a recipe whose inputs have been found. The caller must close it.
type Plan struct {
	// Key identifies what Build would make: the recipe, with the content of its files
	// in place of their paths. It does not cover the state of package mirrors.
	Key string

	recipe Recipe
	opts   Options
	source source
	kernel *ownKernel
	files  []*upload
}

// source is the tree that a build starts from.
type source struct {
	id     string
	origin *string // for people and locks; with ByName, set only once it is open
	open   func(context.Context) (*Result, error)
	held   *os.File // a download, or nil
}

// Resolve reads the recipe's local files, and asks a registry what a tag stands for. It builds nothing.
func Resolve(ctx context.Context, recipe Recipe, opts Options) (_ *Plan, err error) {
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	p := &Plan{recipe: recipe, opts: opts}
	content := recipe
	content.Tarball, content.Checksum, content.OCI, content.From, content.OwnKernel, content.Files = "", "", "", "", nil, nil
	var inputs []string
	if recipe.OwnKernel != nil {
		if p.kernel, err = findOwnKernel(*recipe.OwnKernel); err != nil {
			return nil, err
		}
		inputs = append(inputs, p.kernel.id())
	}
	for _, f := range recipe.Files {
		u, err := findUpload(f)
		if err != nil {
			return nil, err
		}
		p.files, inputs = append(p.files, u), append(inputs, u.id)
	}
	if p.source, err = findSource(ctx, recipe, opts); err != nil {
		return nil, err
	}
	text, err := json.Marshal(content)
	p.Key = hashOf(append(inputs, revision, p.source.id, string(text))...)
	return p, err
}

// Origin says what the source stood for: a tarball's checksum, a registry's reference by digest, or the like.
func (p *Plan) Origin() string { return *cmp.Or(p.source.origin, &p.source.id) }

// Close frees what was downloaded.
func (p *Plan) Close() {
	if p.source.held != nil {
		_ = p.source.held.Close()
	}
}

func hashOf(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func findSource(ctx context.Context, r Recipe, opts Options) (source, error) {
	switch all := r.Debian + r.Tarball + r.OCI + r.From; all {
	case "":
	case r.Debian:
		return debianSource(r, opts)
	case r.Tarball:
		return tarballSource(ctx, r, opts)
	case r.OCI:
		return containerSource(ctx, r, opts)
	case r.From:
		if opts.Parent == nil {
			return source{}, fmt.Errorf("the image of %s was not supplied", r.From)
		}
		return cachedSource("parent "+opts.Parent.Digest, "fetching "+r.From, opts, opts.Parent.Write), nil
	}
	return source{}, errors.New("an image needs exactly one source: set oci, tarball, debian or from")
}
