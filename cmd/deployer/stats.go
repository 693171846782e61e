package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/progress"
)

func newStatsCommand(a *app) *cobra.Command {
	var last int
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Show where deployments' time goes, and which nodes are slow or fail",
		Long: `Show the median time of each step in the latest deployments, and then the nodes, worst first.
SLOWNESS is a node's time over that of the others in the same deployment.
Admins see everyone's deployments, and others their own.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stats, err := a.client().Stats(cmd.Context(), last)
			if err != nil {
				return err
			}
			report(a, stats, func() {
				fmt.Printf("medians of %d deployments: %s\n\n", stats.Deployments, progress.StepTimes(stats.Steps))
				table("NODE DEPLOYMENTS FAILED RETRIES TIME SLOWNESS", stats.Nodes, func(n api.NodeStats) []string {
					return []string{n.Node, fmt.Sprint(n.Deployments), fmt.Sprint(n.Failures), fmt.Sprint(n.Retries), unlessZero(n.Seconds, progress.Seconds),
						unlessZero(n.Slowness, func(ratio float64) string { return fmt.Sprintf("%.2f", ratio) })}
				})
			})
			return nil
		},
	}
	cmd.Flags().IntVar(&last, "last", 100, "look at the last `N` deployments")
	return cmd
}
