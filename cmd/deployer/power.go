package main

import (
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/internal/api"
)

func newPowerCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:       "power on|off|cycle|status [-n NODES]",
		Short:     "Switch nodes through their BMCs",
		Long:      "Switch nodes through their BMCs. off and cycle cut the power without a shutdown.\n\n" + exitHelp,
		ValidArgs: []string{"on", "off", "cycle", "status"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := nodes.orReserved(cmd.Context(), a)
			if err != nil {
				return err
			}
			results, err := a.client().Power(cmd.Context(), api.PowerRequest{Nodes: set, Action: args[0]})
			if err != nil {
				return err
			}
			return reportResults(a, results)
		},
	}
	nodes.addOrReservation(cmd)
	return cmd
}

func newRebootCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:   "reboot [-n NODES]",
		Short: "Restart nodes, and wait until root can log in",
		Long: `Restart nodes through their firmware, and wait until root can log in. They start the kernel
that was installed on them last. One that does not answer has its power cut.

` + exitHelp,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.orReserved(cmd.Context(), a)
			if err != nil {
				return err
			}
			results, err := a.client().Reboot(cmd.Context(), set)
			if err != nil {
				return err
			}
			return reportResults(a, results)
		},
	}
	nodes.addOrReservation(cmd)
	return cmd
}
