package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
)

func newStoreCommand(a *app) *cobra.Command {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	return group("store", "Look after the stored images", &cobra.Command{
		Use: "usage", Short: "Show how much of your quota is used; for admins, everyone's", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := a.client().StoreUsage(cmd.Context())
			if err == nil {
				report(a, all, func() {
					table("USER STORED QUOTA", all, func(u api.StoreUsage) []string { return []string{u.User, size(u.Bytes), unlessZero(u.Quota, size)} })
				})
			}
			return err
		},
	}, &cobra.Command{
		Use: "check", Short: "Read every image, and name the versions that are damaged (admins)", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := during("reading every image", func() (api.StoreCheck, error) { return a.client().CheckStore(cmd.Context()) })
			if err != nil {
				return err
			}
			report(a, c, func() {
				for _, d := range c.Damaged {
					fmt.Printf("%s: %s\n", cmp.Or(strings.Join(d.Versions, ", "), d.Image+", of no version"), d.Error)
				}
				fmt.Printf("%d of %d images are damaged\n", len(c.Damaged), c.Images)
			})
			if len(c.Damaged) > 0 {
				return exitFailed
			}
			return nil
		},
	}, &cobra.Command{
		Use: "gc", Short: "Free now what no version, node or upload needs (admins)", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.client().Collect(cmd.Context())
			if err == nil {
				report(a, c, func() { fmt.Println("freed", size(c.Freed)) })
			}
			return err
		},
	})
}
