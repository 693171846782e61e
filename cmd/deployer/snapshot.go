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
	"github.com/deployer-hpc/deployer/internal/progress"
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

// during shows a step for as long as work takes.
func during[T any](step string, work func() (T, error)) (T, error) {
	steps := progress.NewSteps(os.Stderr)
	defer steps.Close()
	steps.Begin(step)
	return work()
}

func printCapture(w io.Writer, r capture.Report) {
	for _, l := range r.LeftOut {
		fmt.Fprintf(w, "left out, %s: %s\n", l.Why, strings.Join(l.Paths, " "))
	}
	for _, name := range r.Torn {
		fmt.Fprintf(w, "TORN: %s changed each time it was read, and may be stored half old and half new\n", name)
	}
}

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
