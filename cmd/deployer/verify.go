package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
)

func newVerifyCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:   "verify [-n NODES]",
		Short: "Show how running nodes differ from their version",
		Long:  "Read every file of running nodes, and show how they differ from their version, but for what a snapshot leaves out.\nA node that differs counts as failed.\n\n" + exitHelp,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.orReserved(cmd.Context(), a)
			if err != nil {
				return err
			}
			all, err := during("reading the files of "+set, func() ([]api.Verified, error) { return a.client().Verify(cmd.Context(), set) })
			if err != nil {
				return err
			}
			results, failed := make([]api.Result, len(all)), 0
			for i, v := range all {
				if results[i] = (api.Result{Node: v.Node, Value: describeVerified(v), Error: v.Error}); v.Count > 0 || v.Error != "" {
					failed++
				}
			}
			report(a, all, func() { printResults(results) })
			return statusFor(failed, len(all))
		},
	}
	nodes.addOrReservation(cmd)
	return cmd
}

func describeVerified(v api.Verified) string {
	if v.Count == 0 {
		return "the same as " + v.Environment
	}
	lines := []string{"differs from " + v.Environment}
	for _, d := range v.Differences {
		lines = append(lines, d.String())
	}
	if more := v.Count - len(v.Differences); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}
