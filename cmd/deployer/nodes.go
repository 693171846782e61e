package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/progress"
)

func newNodesCommand(a *app) *cobra.Command {
	var (
		nodes      nodeFlags
		where      string
		properties bool
	)
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List nodes and their states",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.optional()
			if err != nil {
				return err
			}
			list, err := a.client().Nodes(cmd.Context(), set, where)
			if err != nil {
				return err
			}
			show := printNodes
			if properties {
				show = printProperties
			}
			report(a, list, func() { show(list) })
			return nil
		},
	}
	nodes.add(cmd)
	cmd.Flags().StringVar(&where, "where", "", "only nodes for which an `expression` holds")
	cmd.Flags().BoolVar(&properties, "properties", false, "show what --where can ask about")

	var reason string
	drain := nodesAction(a, "drain", "Withhold nodes from new reservations", func(ctx context.Context, set string) ([]api.Result, error) {
		return a.client().Drain(ctx, set, reason)
	})
	drain.Flags().StringVar(&reason, "reason", "maintenance", "the `text` that users see")
	cmd.AddCommand(newDiscoverCommand(a), newAddCommand(a), newAdoptCommand(a), newGroupsCommand(a), newInventoryCommand(a), drain,
		nodesAction(a, "resume", "End the drain or quarantine of nodes, and try any failed cleaning again", func(ctx context.Context, set string) ([]api.Result, error) {
			return a.client().Resume(ctx, set)
		}),
		nodesAction(a, "clean", "Erase nodes that the admins have used, so that users can reserve them", func(ctx context.Context, set string) ([]api.Result, error) {
			return a.client().Clean(ctx, set)
		}))
	return cmd
}

// nodesAction returns an admin's command, whose nodes must be named.
func nodesAction(a *app, name, short string, act func(context.Context, string) ([]api.Result, error)) *cobra.Command {
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:   name + " -n NODES",
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.required()
			if err != nil {
				return err
			}
			results, err := act(cmd.Context(), set)
			if err != nil {
				return err
			}
			return reportResults(a, results)
		},
	}
	nodes.add(cmd)
	return cmd
}

func printNodes(list []api.Node) {
	var notes grouped
	table("NODE ADDRESS STATE HOLDER UNTIL ENVIRONMENT DEPLOYMENT CLEANS-IN", list, func(n api.Node) []string {
		if c := n.Cleaning; c != nil {
			step := c.Step
			if c.Method != "" {
				step += " (" + c.Method + ")"
			}
			notes.add(n.Name, fmt.Sprintf("cleaning: %s, about %s left", step, progress.Elapsed(time.Until(n.Until))))
		} else if n.Reason != "" {
			notes.add(n.Name, n.Reason)
		}
		return []string{n.Name, n.Address, n.State, n.Holder, when(n.Until), n.Environment, unlessZero(int(n.Deployment), strconv.Itoa),
			unlessZero(n.CleanSeconds, progress.Seconds)}
	})
	notes.print(os.Stdout)
}

func printProperties(list []api.Node) {
	var alike grouped
	for _, n := range list {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(n.Properties)) {
			if name != "name" {
				pairs = append(pairs, name+" = "+n.Properties[name])
			}
		}
		alike.add(n.Name, strings.Join(pairs, ", "))
	}
	alike.print(os.Stdout)
}
