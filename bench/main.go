// Command bench measures deployer beside the methods of other tools. Its last line is JSON.
// docs/performance.md describes the cases. It needs root.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/testenv/loop"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

// tarVariable names a canonical tar to measure with, in place of debian-mpi's.
const tarVariable = "BENCH_TAR"

func main() {
	build.Helper()
	if len(os.Args) != 2 || os.Args[1] != "write" {
		fmt.Fprintln(os.Stderr, "usage: make -s bench CASE=write")
		os.Exit(2)
	}
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	// The build needs the machine's network, and the measurement must not have it.
	if os.Getenv(tarVariable) == "" {
		tar, err := buildTar(ctx, "debian-mpi")
		if err != nil {
			return err
		}
		if err := os.Setenv(tarVariable, tar); err != nil {
			return err
		}
	}
	netns.Reexec()
	tar, err := os.Open(os.Getenv(tarVariable))
	if err != nil {
		return err
	}
	// Everything is in memory, and gone with this process.
	if err := errors.Join(
		unix.Mount("tmpfs", os.TempDir(), "tmpfs", 0, "size=80%"),
		unix.Mount("tmpfs", loop.Dir, "tmpfs", 0, "size=80%,huge=always"),
	); err != nil {
		return err
	}
	result, err := benchWrite(ctx, tar)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func buildTar(ctx context.Context, name string) (string, error) {
	env, err := environments.EvaluateShipped(name)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "deployer")
	built, err := build.Build(ctx, env.Image, build.Options{CacheDir: cache, Progress: func(step string) { fmt.Fprintln(os.Stderr, step) }})
	if err != nil {
		return "", err
	}
	defer built.Close()
	out, err := os.Create(filepath.Join(cache, "bench.tar"))
	if err != nil {
		return "", err
	}
	defer out.Close()
	_, err = built.WriteTo(out)
	return out.Name(), err
}

func median(runs []time.Duration) float64 {
	return slices.Sorted(slices.Values(runs))[len(runs)/2].Round(time.Millisecond).Seconds()
}
