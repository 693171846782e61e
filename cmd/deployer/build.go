package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/progress"
)

// buildFlags are those of the commands that may build something.
type buildFlags struct {
	fresh, verbose bool
}

func (f *buildFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.fresh, "fresh", false, "build again, with today's packages")
	cmd.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "show the build tools' output")
}

// run calls work with options that show its progress.
func (f buildFlags) run(work func(build.Options) error) error {
	cache, err := cacheDir()
	if err != nil {
		return err
	}
	o := build.Options{CacheDir: cache, Fresh: f.fresh}
	if f.verbose {
		o.Log, o.Progress = os.Stderr, func(step string) { _, _ = os.Stderr.WriteString(step + "\n") }
		return work(o)
	}
	steps := progress.NewSteps(os.Stderr)
	defer steps.Close()
	o.Log, o.Progress = steps, steps.Begin
	return work(o)
}

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "deployer"), err
}
