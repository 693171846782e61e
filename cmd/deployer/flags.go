package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/fault"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/progress"
)

// nodeFlags are -n and -f.
type nodeFlags struct {
	sets, files []string
}

func (f *nodeFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.sets, "nodes", "n", nil, "a node `set`, such as node-[1-4,7]")
	cmd.Flags().StringArrayVarP(&f.files, "file", "f", nil, "a `file` of nodes, as schedulers write them; - for standard input")
}

// optional returns the chosen nodes as one set, which is empty if neither flag was given.
func (f *nodeFlags) optional() (string, error) {
	names, err := nodeset.Expand(f.sets...)
	if err != nil {
		return "", fault.Invalid.Wrap(err)
	}
	for _, path := range f.files {
		listed, err := readNodeFile(path)
		if err != nil {
			return "", fault.Invalid.Errorf("node file %s: %w", path, err)
		}
		names = append(names, listed...)
	}
	return nodeset.Fold(names), nil
}

func (f *nodeFlags) required() (string, error) {
	set, err := f.optional()
	if err == nil && set == "" {
		err = fault.Invalid.Errorf("say which nodes, with -n SET or -f FILE")
	}
	return set, err
}

func readNodeFile(path string) ([]string, error) {
	if path == "-" {
		return nodeset.ReadFile(os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return nodeset.ReadFile(file)
}

// varFlags is --var. pflag's own map type would split values at commas.
type varFlags map[string]string

func (v *varFlags) add(cmd *cobra.Command) {
	*v = varFlags{}
	cmd.Flags().Func("var", "set one of the environment's variables, as `name=value`", func(arg string) error {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			return fault.Invalid.Errorf("write it as name=value")
		}
		(*v)[name] = value
		return nil
	})
}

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
