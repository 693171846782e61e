package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/deployer-hpc/deployer/images/build/cache"
	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/images/tree"
)

// epoch is every build's SOURCE_DATE_EPOCH, and the time of the files that it
// changes. It is not zero, which /etc/shadow takes for an expired password.
var epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// cacheAge is how long a source, or the result of a step, is reused.
const cacheAge = 24 * time.Hour

// Options say how to build, as opposed to what.
type Options struct {
	CacheDir string // empty for no cache
	Mirrors  mirror.Set
	Fresh    bool    // start from nothing, whatever the cache holds
	Parent   *Parent // for a recipe with From
	// ByName keys a registry's image by its tag, so that a key needs no network and stays when the tag moves.
	ByName bool
	// Remote, if set, makes commands that run as root on another machine, where the steps then run.
	Remote sandbox.Remote
	// Keep gets a tar of the package manager's indexes and downloads. Given that as Kept, it needs no mirror. Both need an empty CacheDir.
	Keep     io.Writer
	Kept     *tree.Archive
	Progress func(step string)
	Log      io.Writer // the tools' output; may be nil
}

// Parent is a stored image.
type Parent struct {
	Digest string
	Write  func(context.Context, io.Writer) error // its canonical tar
}

// Result is a built tree. The caller must close it.
type Result struct {
	System tree.System
	Size   int64 // of the canonical tar

	archive *tree.Archive
	file    *os.File // which holds the archive's content
}

// WriteTo writes the canonical tar. It can be called more than once.
func (r *Result) WriteTo(w io.Writer) (int64, error) { return r.archive.WriteTo(w) }

// Close frees the result's temporary files.
func (r *Result) Close() error { return r.file.Close() }

// Helper must be the first call in main or TestMain of a program that builds,
// since the sandbox is that program run again. Anywhere else it returns at once.
func Helper() { sandbox.Helper() }

// Build makes the recipe's tree, and checks that a node can run it.
func Build(ctx context.Context, recipe Recipe, opts Options) (*Result, error) {
	p, err := Resolve(ctx, recipe, opts)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	return p.Build(ctx)
}

// Build carries out the plan.
func (p *Plan) Build(ctx context.Context) (*Result, error) {
	start, err := p.source.open(ctx)
	if err != nil {
		return nil, err
	}
	b := &builder{Plan: p, Result: start, history: []string{revision, p.source.id}}
	if err = b.build(ctx); err == nil {
		b.System, err = tree.Inspect(b.archive.Entries())
	}
	if err != nil {
		_ = b.Result.Close()
		return nil, err
	}
	b.Size = b.archive.Size()
	return b.Result, nil
}

// builder is a tree on its way.
type builder struct {
	*Plan
	*Result
	history []string // all that made it what it is
}

func (b *builder) build(ctx context.Context) error {
	before := b.archive.Kernels()
	if err := b.installPackages(ctx); err != nil {
		return err
	}
	if err := b.installOwnKernel(); err != nil {
		return err
	}
	if err := b.makeInitrds(ctx); err != nil {
		return err
	}
	chosen := b.chosenKernel(before)
	for _, u := range b.files {
		if err := b.put(u); err != nil {
			return err
		}
	}
	for i, script := range b.recipe.Run {
		title := fmt.Sprintf("run step %d of %d (%s)", i+1, len(b.recipe.Run), script)
		if err := b.run(ctx, b.step(title, "/bin/sh", "-ec", "--", script)); err != nil {
			return err
		}
	}
	if err := b.makeInitrds(ctx); err != nil {
		return err
	}
	if err := errors.Join(b.recordKernel(chosen, before), b.recordArch()); err != nil {
		return err
	}
	return addLabels(b.archive)
}

// cachedSource is a tree that is slow to fetch.
func cachedSource(id, title string, opts Options, write func(context.Context, io.Writer) error) source {
	return source{id: id, open: func(ctx context.Context) (*Result, error) {
		return cached(ctx, []string{revision, id}, title, opts, func(w io.Writer) error {
			opts.Progress(title)
			return write(ctx, w)
		})
	}}
}

// cached returns the tree whose tar write makes, and calls that only if it must.
func cached(ctx context.Context, key []string, title string, opts Options, write func(io.Writer) error) (*Result, error) {
	reused := true
	f, err := cache.New(opts.CacheDir, "bootstrap", cacheAge).Open(ctx, key, opts.Fresh, func(w io.Writer) error {
		reused = false
		return write(w)
	})
	if err != nil {
		return nil, err
	}
	if reused {
		opts.Progress(oneLine("from the cache: " + title))
	}
	return scan(f)
}

// scan takes over an uncompressed tar.
func scan(f *os.File) (*Result, error) {
	result := &Result{file: f}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		result.archive, err = tree.Scan(f, size)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return result, nil
}
