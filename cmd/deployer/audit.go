package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
)

func newAuditCommand(a *app) *cobra.Command {
	var (
		nodes nodeFlags
		user  string
		since time.Time
		limit int
	)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who did what to which nodes",
		Long:  "Show who did what to which nodes. Admins see everyone's actions, and others their own.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.optional()
			if err != nil {
				return err
			}
			actions, err := a.client().Audit(cmd.Context(), user, set, since, limit)
			if err == nil {
				report(a, actions, func() {
					table("TIME USER ACTION NODES DETAIL", actions, func(x api.Action) []string {
						return []string{x.Time.Local().Format(time.DateTime), x.User, x.What, x.Nodes, x.Detail}
					})
				})
			}
			return err
		},
	}
	nodes.add(cmd)
	cmd.Flags().StringVar(&user, "user", "", "only this `user`'s actions")
	cmd.Flags().IntVar(&limit, "limit", 100, "show the last `N`")
	pastFlag(cmd, &since, "since", "only actions after this")
	return cmd
}

func newUsageCommand(a *app) *cobra.Command {
	var since, until time.Time
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show node-hours by user",
		Long:  "Show node-hours by user, from grant to release. Admins see everyone's, and others their own.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			usage, err := a.client().Usage(cmd.Context(), since, until)
			if err == nil {
				report(a, usage, func() {
					table("USER NODE-HOURS", usage, func(u api.Usage) []string { return []string{u.User, fmt.Sprintf("%.2f", u.NodeHours)} })
				})
			}
			return err
		},
	}
	pastFlag(cmd, &since, "since", "count from this")
	pastFlag(cmd, &until, "until", "count up to this")
	return cmd
}
