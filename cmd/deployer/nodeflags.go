package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/nodeset"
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
