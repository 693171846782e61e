package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/deployer-hpc/deployer/client"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/images/packages"
)

type versionDiff struct {
	api.Diff
	Packages []packages.Difference `json:"packages,omitempty"`
}

func newEnvDiffCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "diff VERSION VERSION",
		Short: "Show how two versions differ in settings, packages and files",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := compare(cmd.Context(), a.client(), args[0], args[1])
			if err != nil {
				return err
			}
			report(a, d, func() {
				if len(d.Settings)+len(d.Files) == 0 {
					fmt.Printf("%s and %s are the same\n", d.Old, d.New)
				}
				printSection("settings", d.Settings)
				printSection("packages", d.Packages)
				printSection("files", d.Files)
			})
			return nil
		},
	}
}

func compare(ctx context.Context, server *client.Client, old, now string) (d versionDiff, err error) {
	if d.Diff, err = server.Diff(ctx, old, now); err != nil {
		return d, err
	}
	var lists [2]packages.List
	for i, ref := range []string{d.Old, d.New} {
		v, err := server.Version(ctx, ref)
		if err == nil {
			lists[i], err = server.Packages(ctx, v.Image)
		}
		if err != nil {
			return d, err
		}
	}
	d.Packages = packages.Diff(lists[0], lists[1])
	return d, nil
}

func printSection[T fmt.Stringer](title string, items []T) {
	var text strings.Builder
	for _, item := range items {
		fmt.Fprintln(&text, " ", item)
	}
	if len(items) > 0 {
		fmt.Printf("%s:\n%s", title, &text)
	}
}
