package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/doctor"
	"github.com/deployer-hpc/deployer/internal/site"
)

func newDoctorCommand(a *app) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the site file, tools, boot kit, ports, DHCP and each BMC",
		Long:  "Check what the server needs, on its machine, whether or not it is running, and say how to fix what is wrong. No node is switched.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (status error) {
			s, err := site.Load(file)
			if err != nil {
				return fault.Invalid.Wrap(err)
			}
			doctor.Examine(cmd.Context(), s, func(f doctor.Finding) {
				if reportLine(a, f, f.Subject+": "+cmp.Or(f.Problem, "ok")); f.Problem != "" {
					status = exitFailed
				}
			})
			return status
		},
	}
	cmd.Flags().StringVar(&file, "site", defaultSiteFile, "the site `file`")
	return cmd
}
