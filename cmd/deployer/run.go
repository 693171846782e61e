package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/internal/experiment"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/progress"
)

type runOptions struct {
	reserveFlags
	send, collect []string
	output        string
	margin        time.Duration
}

func newRunCommand(a *app) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run -e ENVIRONMENT --count N --for LENGTH [--collect PATH] -- COMMAND",
		Short: "Reserve, deploy, run a command, collect its results and release",
		Long: `Reserve nodes, deploy them, run a command as root on the first, collect its results from all, and release.
A command that is still running shortly before the end is stopped, and its results are collected all the same.
If they cannot be, the nodes are kept until their time is up.

The exit status is 0 only if the command's was, and everything was collected.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runExperiment(cmd.Context(), a, o, strings.Join(args, " "))
		},
	}
	o.add(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringArrayVar(&o.send, "send", nil, "copy a local `path` to root's home on every node first")
	cmd.Flags().StringArrayVar(&o.collect, "collect", nil, "fetch a `path` from every node that has it afterwards")
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "the `directory` to collect into (default: run-RESERVATION)")
	durationFlag(cmd, &o.margin, "collect-time", "the `time` to leave for collecting (default: a tenth of --for, at most 10m)")
	_ = cmd.MarkFlagRequired("env")
	return cmd
}

type runResult struct {
	Reservation int64  `json:"reservation"`
	Deployment  int64  `json:"deployment"`
	Status      int    `json:"status"`
	Output      string `json:"output"`
}

func runExperiment(ctx context.Context, a *app, o runOptions, command string) error {
	if err := errors.Join(checkLocal(o.send), fault.Invalid.Wrap(experiment.CheckPaths(o.collect))); err != nil {
		return err
	}
	if o.margin = cmp.Or(o.margin, min(o.length/10, 10*time.Minute)); o.margin >= o.length {
		return fault.Invalid.Errorf("--collect-time must be shorter than --for")
	}
	r, err := o.reserve(ctx, a)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, describeReservation(r))
	// After Ctrl-C the results are still collected and the nodes released. A second one ends the program.
	afterwards := context.WithoutCancel(ctx)
	release := func() error {
		_, err := client.Patiently(afterwards, func() (api.Reservation, error) { return a.client().Release(afterwards, r.ID) })
		if fault.KindOf(err) == fault.Forbidden { // it has ended already
			return nil
		}
		return err
	}
	result := runResult{Reservation: r.ID, Output: cmp.Or(o.output, fmt.Sprint("run-", r.ID))}
	e, err := setUpExperiment(ctx, a, o, r, &result)
	if err != nil {
		return errors.Join(err, release())
	}

	out := io.Writer(os.Stdout)
	if a.json {
		out = os.Stderr
	}
	var runErr error
	if result.Status, runErr = e.Run(ctx, command, out); runErr != nil {
		result.Status = -1
	} else if result.Status != 0 {
		runErr = fmt.Errorf("the command ended with status %d", result.Status)
	}
	if err := e.Collect(afterwards, o.collect, result.Output); err != nil {
		return errors.Join(runErr, fmt.Errorf("collect: %w\nreservation %d is kept, so that you can fetch the rest; then run `deployer release %[2]d`", err, r.ID))
	}
	report(a, result, func() { fmt.Fprintln(os.Stderr, "results are in", result.Output) })
	return errors.Join(runErr, release())
}

func setUpExperiment(ctx context.Context, a *app, o runOptions, r api.Reservation, result *runResult) (e experiment.Experiment, err error) {
	if err := os.MkdirAll(result.Output, 0o777); err != nil {
		return e, err
	}
	if r, err = awaitStart(ctx, a, r); err != nil {
		return e, err
	}
	d, err := firstDeployment(ctx, a, r)
	if err != nil {
		return e, err
	}
	if d, err = progress.Follow(ctx, a.client(), d.ID, time.Time{}, os.Stderr); err != nil {
		return e, err
	}
	if printFailures(d, os.Stderr); d.State != api.Done {
		return e, fmt.Errorf("deployment %d left too few nodes ready; --min-nodes would accept fewer", d.ID)
	}
	result.Deployment = d.ID
	e = experiment.Experiment{Server: a.client(), Reservation: r.ID, Margin: o.margin}
	if e.Nodes, e.SSH, err = a.reach(ctx, nodeset.Fold(nodesIn(d, api.StepReady))); err != nil {
		return e, err
	}
	return e, e.Send(ctx, o.send)
}
