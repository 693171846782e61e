package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/openssh"
)

func newPowerCommand(a *app) *cobra.Command {
	var every, length time.Duration
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:       "power on|off|cycle|status|draw [-n NODES]",
		Short:     "Switch nodes through their BMCs",
		Long:      "Switch nodes through their BMCs. off and cycle cut the power without a shutdown. draw reads their watts.\n\n" + exitHelp,
		ValidArgs: []string{"on", "off", "cycle", "status", "draw"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := nodes.orReserved(cmd.Context(), a)
			if err != nil {
				return err
			}
			if every != 0 || length != 0 {
				if args[0] != "draw" || a.json {
					return fault.Invalid.Errorf("--every and --for belong to `power draw`, and give CSV")
				}
				return drawSeries(cmd.Context(), a, set, cmp.Or(every, 5*time.Second), length)
			}
			results, err := a.client().Power(cmd.Context(), api.PowerRequest{Nodes: set, Action: args[0]})
			if err != nil {
				return err
			}
			for i := range results {
				if args[0] == "draw" && !a.json {
					results[i].Value += " W"
				}
			}
			return reportResults(a, results)
		},
	}
	nodes.addOrReservation(cmd)
	durationFlag(cmd, &every, "every", "draw: print a CSV row for each node at this `interval` (default 5s)")
	durationFlag(cmd, &length, "for", "draw: stop after this `time`, rather than at Ctrl-C")
	return cmd
}

func newRebootCommand(a *app) *cobra.Command {
	var r api.RebootRequest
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
			if r.Nodes = set; r.Rescue {
				if r.Keys, err = openssh.AuthorizedKeys(nil); err != nil {
					return err
				}
			}
			results, err := a.client().Reboot(cmd.Context(), r)
			if err != nil {
				return err
			}
			return reportResults(a, results)
		},
	}
	nodes.addOrReservation(cmd)
	cmd.Flags().BoolVar(&r.Rescue, "rescue", false, "start the boot kit, with a shell for you, and leave the disk untouched")
	return cmd
}
