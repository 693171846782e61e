package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/progress"
)

// deploymentCommand returns a command that works on the deployment named, or else the caller's latest.
func deploymentCommand(a *app, name, short string, run func(context.Context, api.Deployment) error) *cobra.Command {
	return &cobra.Command{
		Use:   name + " [ID]",
		Short: short,
		Long:  short + ". Without an ID, that is your latest.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := findDeployment(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			return run(cmd.Context(), d)
		},
	}
}

func findDeployment(ctx context.Context, a *app, args []string) (_ api.Deployment, err error) {
	var id int64
	if len(args) == 1 {
		if id, err = parseID(args[0]); err != nil {
			return api.Deployment{}, err
		}
	}
	return a.client().Brief(ctx, id)
}

func newStatusCommand(a *app) *cobra.Command {
	var only string
	var all bool
	cmd := deploymentCommand(a, "status", "Show where each node of a deployment is", func(ctx context.Context, d api.Deployment) (err error) {
		if d.Steps != nil && (only != "" || a.json) {
			if d, err = a.client().Deployment(ctx, d.ID); err != nil {
				return err
			}
		}
		if only != "" {
			return printNodesIn(a, d, only)
		}
		report(a, d, func() {
			fmt.Println(strings.Join(progress.Table(d, math.MaxInt), "\n"))
			printFailures(d, os.Stdout)
		})
		return nil
	})
	one := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if all {
			return listDeployments(cmd.Context(), a)
		}
		return one(cmd, args)
	}
	cmd.Flags().StringVar(&only, "nodes", "", "print only the names of the nodes that are `ready|failed`, one a line")
	cmd.Flags().BoolVar(&all, "all", false, "list the latest deployments")
	cmd.MarkFlagsMutuallyExclusive("nodes", "all")
	return cmd
}

func nodesIn(d api.Deployment, steps ...string) []string {
	names := []string{}
	for _, t := range d.Nodes {
		if slices.Contains(steps, t.Step) {
			names = append(names, t.Node)
		}
	}
	return names
}

func printNodesIn(a *app, d api.Deployment, which string) error {
	steps, ok := map[string][]string{"ready": {api.StepReady}, "failed": {api.StepFailed, api.StepCancelled}}[strings.ToLower(which)]
	if !ok {
		return fault.Invalid.Errorf("--nodes takes ready or failed, not %q", which)
	}
	printNames(a, nodesIn(d, steps...))
	return nil
}

func listDeployments(ctx context.Context, a *app) error {
	list, err := a.client().Deployments(ctx, true, 50)
	if err != nil {
		return err
	}
	report(a, list, func() {
		table("ID OWNER ENVIRONMENT STATE READY STARTED NODES", list, func(d api.Deployment) []string {
			names := make([]string, len(d.Nodes))
			for i, t := range d.Nodes {
				names[i] = t.Node
			}
			return []string{fmt.Sprint(d.ID), d.Owner, d.Environment, d.State,
				fmt.Sprintf("%d/%d", len(nodesIn(d, api.StepReady)), len(names)), when(d.Started), nodeset.Fold(names)}
		})
	})
	return nil
}

func printFailures(d api.Deployment, to *os.File) {
	var failures grouped
	for _, t := range d.Nodes {
		switch t.Step {
		case api.StepFailed:
			failures.add(t.Node, t.Error)
		case api.StepCancelled:
			failures.add(t.Node, "cancelled")
		}
	}
	failures.print(to)
}

func newLogsCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	var keepOn bool
	cmd := deploymentCommand(a, "logs", "Print the log of a deployment", func(ctx context.Context, d api.Deployment) error {
		set, err := nodes.optional()
		if err != nil {
			return err
		}
		wanted := map[string]bool{}
		names, _ := nodeset.Expand(set) // none, if the set is empty
		for _, name := range names {
			wanted[strings.ToLower(name)] = true
		}
		return progress.PrintLog(ctx, a.client(), d.ID, keepOn, func(e api.Event) {
			if set == "" || wanted[strings.ToLower(e.Node)] {
				reportLine(a, e, progress.EventLine(e))
			}
		})
	})
	nodes.add(cmd)
	cmd.Flags().BoolVar(&keepOn, "follow", false, "go on until the deployment is over")
	return cmd
}

func newCancelCommand(a *app) *cobra.Command {
	return deploymentCommand(a, "cancel", "Stop a deployment, keeping the nodes that are ready", func(ctx context.Context, d api.Deployment) error {
		d, err := a.client().Cancel(ctx, d.ID)
		if err == nil {
			report(a, d, func() {
				fmt.Printf("deployment %d cancelled: %d of %d nodes were ready\n", d.ID, len(nodesIn(d, api.StepReady)), len(d.Nodes))
			})
		}
		return err
	})
}
