package build

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/tree"
)

// epoch is every build's SOURCE_DATE_EPOCH, and the time of the files that it
// changes. It is not zero, which /etc/shadow takes for an expired password.
var epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// Options say how to build, as opposed to what.
type Options struct {
	CacheDir               string // empty for no cache
	Mirror, SecurityMirror string // empty for Debian's own
	Fresh                  bool   // bootstrap again, whatever the cache holds
	Progress               func(step string)
	Log                    io.Writer // the tools' output; may be nil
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
	if (recipe.Debian == "") == (recipe.Tarball == "") {
		return nil, errors.New("an image needs exactly one source: set debian or tarball")
	}
	packages, err := recipe.packages()
	if err != nil {
		return nil, err
	}
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}

	var result *Result
	if recipe.Debian != "" {
		result, err = bootstrap(ctx, recipe, packages, opts)
		packages = nil
	} else {
		result, err = importTarball(ctx, recipe.Tarball, opts)
	}
	if err != nil {
		return nil, err
	}
	if len(packages) > 0 || len(recipe.Run) > 0 {
		source := result
		result, err = customize(ctx, source.archive, packages, recipe.Run, opts)
		_ = source.Close() // it was only read
		if err != nil {
			return nil, err
		}
	}
	if result.System, err = tree.Inspect(result.archive.Entries()); err != nil {
		_ = result.Close()
		return nil, err
	}
	result.Size = result.archive.Size()
	return result, nil
}

// scan takes over an uncompressed tar.
func scan(f *os.File) (*Result, error) {
	result := &Result{file: f}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		result.archive, err = tree.Scan(f, size, tree.Options{})
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return result, nil
}
