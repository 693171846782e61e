package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
)

func newAdoptCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	var yes bool
	cmd := &cobra.Command{
		Use:   "adopt -n NODES",
		Short: "Allow deployments to overwrite nodes that hold data",
		Long: `Restart nodes into the boot kit, list what their disks hold, and ask whether
deployments may overwrite it. This writes nothing. It also lifts a quarantine.
A node that is not adopted boots its own disk at the next power cycle. One that
held data stays the admins' until 'deployer nodes clean' has erased it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.required()
			if err != nil {
				return err
			}
			return runAdopt(cmd.Context(), a, set, yes)
		},
	}
	nodes.add(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func runAdopt(ctx context.Context, a *app, set string, yes bool) error {
	fmt.Fprintf(os.Stderr, "looking at the disks of %s, from the boot kit\n", set)
	surveys, err := a.client().Survey(ctx, set)
	if err != nil {
		return err
	}
	var good []api.Survey
	var failed []api.Result
	for _, s := range surveys {
		if s.Error != "" {
			failed = append(failed, api.Result{Node: s.Node, Error: s.Error})
			continue
		}
		good = append(good, s)
		for _, d := range s.Disks {
			printDisk(s.Node, d)
		}
	}
	if len(good) == 0 {
		return reportResults(a, failed)
	}
	if !yes && !slices.Contains([]string{"y", "yes"}, strings.ToLower(ask(ctx, "Give up this data? Type yes: "))) {
		return fmt.Errorf("nothing was adopted; to start the nodes' own systems again, run `deployer power cycle -n %s`", set)
	}
	adopted, err := a.client().Adopt(ctx, good)
	if err != nil {
		return err
	}
	return reportResults(a, append(adopted, failed...))
}

func printDisk(node string, d api.Disk) {
	switch {
	case d.Use == "keep":
		fmt.Fprintf(os.Stderr, "%s: %s is kept\n", node, d.Description)
	case len(d.Contents) == 0:
		fmt.Fprintf(os.Stderr, "%s: %s is blank\n", node, d.Description)
	default:
		fmt.Fprintf(os.Stderr, "%s: %s will lose:\n    %s\n", node, d.Description, strings.Join(d.Contents, "\n    "))
	}
}
