package main

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/scheduler"
)

func newHookCommand(a *app) *cobra.Command {
	var o scheduler.Options
	interval := 30 * time.Second
	cmd := &cobra.Command{
		Use:   "hook " + strings.Join(scheduler.Kinds, "|") + " start|end|poll [ARGUMENTS]",
		Short: "Tie a batch scheduler's jobs to reservations",
		Long: `For a scheduler to call, as its own account. start and end are its prolog and epilog, and
exit with status 0 whatever happens, so that no queue stops. poll runs until it is stopped.`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, event := strings.ToLower(args[0]), strings.ToLower(args[1])
			s, err := scheduler.New(kind, o)
			if err != nil {
				return fault.Invalid.Wrap(err)
			}
			server := a.client().Scheduler(kind)
			switch event {
			case "poll":
				return fault.Invalid.Wrap(scheduler.Poll(cmd.Context(), s, server, interval, slog.New(slog.NewTextHandler(os.Stderr, nil))))
			case scheduler.EventStart, scheduler.EventEnd:
				if err := scheduler.Hook(cmd.Context(), s, server, event, args[2:], os.Getenv); err != nil {
					fmt.Fprintln(os.Stderr, "deployer:", err)
				}
				return nil
			}
			return fault.Invalid.Errorf("unknown hook %q; use start, end or poll", event)
		},
	}
	cmd.Flags().StringVar(&o.Queue, "queue", scheduler.DefaultQueue, "the partition or `queue` of deploy jobs")
	cmd.Flags().StringVar(&o.BinDir, "bin-dir", "", "the `directory` of the scheduler's programs")
	cmd.Flags().StringArrayVar(&o.Env, "env", nil, "a `NAME=VALUE` setting for those programs")
	durationFlag(cmd, &interval, "interval", "the longest `time` between two polls (default 30s)")
	return cmd
}
