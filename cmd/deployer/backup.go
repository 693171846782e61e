package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/backup"
	"github.com/deployer-hpc/deployer/internal/site"
)

func newBackupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the database, the images and the server's keys, while it serves (admins)",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return writeWhole(args[0], 0o600, func(w io.Writer) error { return a.client().Backup(cmd.Context(), w) })
		},
	}
}

func newRestoreCommand(a *app) *cobra.Command {
	var whole bool
	var siteFile string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring back from a backup the versions that are lost or damaged (admins)",
		Long: `Bring back the versions of a backup that the running server has lost, or whose images are damaged. Nothing else changes.
With --whole, make the state of a server that has none and is not running.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := os.Open(args[0])
			if err != nil {
				return fault.Invalid.Wrap(err)
			}
			defer f.Close()
			if whole {
				return restoreWhole(f, siteFile)
			}
			all, err := during("restoring", func() ([]api.Restored, error) { return a.client().Restore(cmd.Context(), f) })
			if err != nil {
				return err
			}
			failed := slices.DeleteFunc(slices.Clone(all), func(r api.Restored) bool { return r.Error == "" })
			report(a, all, func() {
				table("VERSION OUTCOME", all, func(r api.Restored) []string { return []string{r.Version, cmp.Or(r.Error, r.Outcome)} })
			})
			return statusFor(len(failed), len(all))
		},
	}
	cmd.Flags().BoolVar(&whole, "whole", false, "restore everything, into an empty state_dir")
	cmd.Flags().StringVar(&siteFile, "site", defaultSiteFile, "the site `file`, for --whole")
	return cmd
}

func restoreWhole(from io.Reader, siteFile string) error {
	s, err := site.Load(siteFile)
	if err != nil {
		return fault.Invalid.Wrap(err)
	} else if err := backup.Whole(from, s.StateDir); err != nil {
		return err
	}
	fmt.Println("restored; anyone may have had the nodes since, so start the server and run `deployer nodes clean`")
	return nil
}
