package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/images/capture"
)

func newSnapshotCommand(a *app) *cobra.Command {
	var r api.SnapshotRequest
	cmd := &cobra.Command{
		Use:   "snapshot NODE --name NAME",
		Short: "Make a new version of what a node runs",
		Long: `Make a new version of what a node runs, with the settings that it was deployed with. The node goes on running.
The exit status is 3 if a file kept changing while it was read.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r.Node = args[0]
			return runSnapshot(cmd.Context(), a, r)
		},
	}
	cmd.Flags().StringVar(&r.Name, "name", "", "the `environment` whose next version it becomes")
	cmd.Flags().StringVar(&r.Description, "description", "", "`text` for listings")
	cmd.Flags().StringArrayVar(&r.Exclude, "exclude", nil, "leave out an absolute path or a name, with * and ? as wildcards (`pattern`)")
	cmd.Flags().BoolVar(&r.OnRelease, "on-release", false, "take it when the reservation ends, before the node is erased")
	cmd.Flags().BoolVar(&r.Cancel, "cancel", false, "give up the one that is to be taken on release")
	cmd.MarkFlagsOneRequired("name", "cancel")
	cmd.MarkFlagsMutuallyExclusive("name", "cancel")
	return cmd
}

func runSnapshot(ctx context.Context, a *app, r api.SnapshotRequest) error {
	s, err := during("asking for a snapshot of "+r.Node, func() (api.Snapshot, error) { return a.client().Snapshot(ctx, r) })
	if err != nil {
		return err
	}
	report(a, s, func() {
		switch {
		case r.Cancel:
			fmt.Printf("%s: no snapshot will be taken\n", r.Node)
		case s.Held:
			fmt.Printf("%s: starting it for another try; `deployer audit` will have the outcome\n", r.Node)
		case s.Version == nil:
			fmt.Printf("%s: the snapshot will be taken when the node is released; `deployer audit` will have the outcome\n", r.Node)
		default:
			fmt.Fprintf(os.Stderr, "%d changes, for which the node sent %s\n", s.Changes, humanize.IBytes(uint64(s.Sent)))
			printCapture(os.Stderr, s.Report)
			fmt.Println(s.Version.Ref, s.Version.Digest)
		}
	})
	if len(s.Torn) > 0 {
		return exitPartial
	}
	return nil
}

func printCapture(w io.Writer, r capture.Report) {
	for _, l := range r.LeftOut {
		fmt.Fprintf(w, "left out, %s: %s\n", l.Why, strings.Join(l.Paths, " "))
	}
	for _, name := range r.Torn {
		fmt.Fprintf(w, "TORN: %s changed each time it was read, and may be stored half old and half new\n", name)
	}
}
