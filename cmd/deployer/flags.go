package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/progress"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// nodeFlags are -n and -f.
type nodeFlags struct {
	sets, files []string
	reservation int64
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

// addOrReservation is add for the commands that work on a reservation's nodes when none are named.
func (f *nodeFlags) addOrReservation(cmd *cobra.Command) {
	f.add(cmd)
	reservationFlag(cmd, &f.reservation)
	cmd.MarkFlagsMutuallyExclusive("reservation", "nodes")
	cmd.MarkFlagsMutuallyExclusive("reservation", "file")
}

func reservationFlag(cmd *cobra.Command, id *int64) {
	cmd.Flags().Int64VarP(id, "reservation", "r", 0, "the reservation's `ID`, if you have several")
}

// orReserved returns the nodes named, or else those of the caller's reservation.
// A job may start before its nodes are granted, so it waits for that.
func (f *nodeFlags) orReserved(ctx context.Context, a *app) (string, error) {
	set, err := f.optional()
	if err != nil {
		return "", err
	}
	if set != "" {
		job, err := a.client().OwnJob(ctx)
		if job != nil && err == nil {
			_, err = awaitStart(ctx, a, *job)
		}
		return set, err
	}
	r, err := a.client().Current(ctx, f.reservation)
	if fault.KindOf(err) == fault.Invalid {
		return "", fmt.Errorf("%w, or say which nodes with -n SET or -f FILE", err)
	} else if err != nil {
		return "", err
	}
	if r.State == api.Waiting && time.Until(r.Start) > time.Minute {
		return "", fault.Forbidden.Errorf("reservation %d starts only at %s", r.ID, when(r.Start))
	}
	r, err = awaitStart(ctx, a, r)
	return r.Nodes, err
}

func durationFlag(cmd *cobra.Command, d *time.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*d, err = usertext.Duration(text)
		return err
	})
}

// pastFlag takes a time, or how long ago.
func pastFlag(cmd *cobra.Command, t *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage+": a `time` such as 2027-03-01, or an age such as 7d", func(text string) (err error) {
		now := time.Now()
		if age, err := usertext.Duration(text); err == nil && !strings.Contains(text, ":") {
			*t = now.Add(-age)
			return nil
		}
		*t, err = usertext.Time(text, now.AddDate(0, 0, -1)) // so that 19:00 is the last one
		return err
	})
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
