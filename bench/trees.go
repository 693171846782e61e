package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/images/tree"
)

// recipe is a shipped environment with more packages.
type recipe struct {
	name, environment string
	more              []string
}

var (
	mpiTree     = recipe{"mpi", "debian-mpi", nil}
	updatedTree = recipe{"updated", "debian-mpi", []string{"htop", "strace", "tmux", "rsync", "numactl", "jq", "lsof"}}
	bootTree    = recipe{"boot", "debian-min", []string{"kexec-tools"}} // which the baseline runs
)

// buildTar returns the path of a recipe's canonical tar, unless another is given. The build needs the machine's
// network and the measurement must not have it, so the program asks twice: before and after it enters its namespaces.
func buildTar(ctx context.Context, given string, r recipe) (string, error) {
	kind, generated := synthetic[given]
	if generated {
		r.name = given
	}
	variable := "BENCH_BUILT_" + r.name
	if given != "" && !generated {
		return given, nil
	} else if built := os.Getenv(variable); built != "" {
		return built, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "deployer")
	var content io.WriterTo
	if generated {
		content, err = syntheticTree(kind.files, kind.size)
	} else {
		content, err = r.build(ctx, cache) // its files go with this process
	}
	if err = errors.Join(err, os.MkdirAll(cache, 0o700)); err != nil {
		return "", err
	}
	out, err := os.Create(filepath.Join(cache, "bench-"+r.name+".tar"))
	if err != nil {
		return "", err
	}
	_, err = content.WriteTo(out)
	return out.Name(), errors.Join(err, out.Close(), os.Setenv(variable, out.Name()))
}

func (r recipe) build(ctx context.Context, cache string) (*build.Result, error) {
	env, err := environments.EvaluateShipped(r.environment)
	if err != nil {
		return nil, err
	}
	env.Image.Packages = append(env.Image.Packages, r.more...)
	return build.Build(ctx, env.Image, build.Options{CacheDir: cache, Progress: func(step string) { fmt.Fprintln(os.Stderr, step) }})
}

// shrink makes a tree that compresses to about size, and has the same mix of content as a larger one.
func shrink(from *os.File, size int64) (io.ReadSeeker, error) {
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		return nil, err
	}
	var plain []byte
	for share, tries := 0.1, 0; tries < 4; tries++ {
		if plain, err = sampleTree(from, share); err != nil {
			return nil, err
		}
		share *= float64(size) / float64(len(encoder.EncodeAll(plain, nil)))
	}
	var canonical bytes.Buffer
	err = tree.Canonicalize(&canonical, bytes.NewReader(plain), int64(len(plain)))
	return bytes.NewReader(canonical.Bytes()), err
}

// sampleTree keeps the start of each large file, and of the small ones those that make the tree a system.
func sampleTree(from *os.File, share float64) ([]byte, error) {
	var out bytes.Buffer
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	for r, w := tar.NewReader(from), tar.NewWriter(&out); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			err = w.Close()
			return out.Bytes(), err
		} else if err != nil {
			return nil, err
		}
		large := h.Size >= 256<<10
		needed := strings.Contains(h.Name, "etc/") || strings.Contains(h.Name, "lib/systemd/")
		if h.Typeflag == tar.TypeLink || h.Typeflag == tar.TypeReg && !large && !needed {
			continue
		}
		if large {
			h.Size = int64(min(share, 1) * float64(h.Size))
		}
		if err := w.WriteHeader(h); err != nil {
			return nil, err
		}
		if _, err := io.CopyN(w, r, h.Size); err != nil {
			return nil, err
		}
	}
}
