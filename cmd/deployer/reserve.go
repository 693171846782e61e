package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// reserveFlags say what to reserve, and what to deploy there.
type reserveFlags struct {
	environmentFlags
	nodes   nodeFlags
	request api.ReserveRequest
	length  time.Duration
}

func (f *reserveFlags) add(cmd *cobra.Command) {
	f.environmentFlags.add(cmd)
	f.nodes.add(cmd)
	flags := cmd.Flags()
	flags.IntVar(&f.request.Count, "count", 0, "any `N` nodes, or N of those that -n names")
	flags.StringVar(&f.request.Where, "where", "", "only nodes for which an `expression` holds, such as 'gpu != \"none\" && memory_gb >= 256'")
	flags.StringSliceVar(&f.request.Same, "same", nil, "only nodes that are alike in a `property`, such as cpu_model")
	flags.StringSliceVar(&f.request.With, "with", nil, "share the nodes with a `user`")
	durationFlag(cmd, &f.length, "for", "the `length`, such as 90m, 2h or 3d")
	flags.Func("at", "the start: a `time` such as 19:00, '2027-03-01 09:00' or +2h, or soonest (default: now)", func(text string) (err error) {
		if f.request.Soonest = strings.EqualFold(text, "soonest"); !f.request.Soonest && !strings.EqualFold(text, "now") {
			f.request.Start, err = usertext.Time(text, time.Now())
		}
		return err
	})
	_ = cmd.MarkFlagRequired("for")
	cmd.MarkFlagsOneRequired("nodes", "file", "count")
}

// reserve builds the environment first, if there is one, so that the build does not use up the time.
func (f *reserveFlags) reserve(ctx context.Context, a *app) (_ api.Reservation, err error) {
	request := f.request
	request.Length = api.LengthOf(f.length)
	if request.Nodes, err = f.nodes.optional(); err != nil {
		return api.Reservation{}, err
	}
	if f.ref == "" && (f.cold || len(f.vars)+len(f.keys)+f.minNodes > 0) {
		return api.Reservation{}, fault.Invalid.Errorf("--var, --key, --cold and --min-nodes need an environment; add -e")
	} else if f.ref != "" {
		if _, err := a.client().Nodes(ctx, request.Nodes, request.Where); err != nil {
			return api.Reservation{}, err
		}
		deploy, err := f.environmentFlags.request(ctx, a)
		if err != nil {
			return api.Reservation{}, err
		}
		request.Deploy = &deploy
	}
	return a.client().Reserve(ctx, request)
}

func describeReservation(r api.Reservation) string {
	return fmt.Sprintf("reservation %d: %s, from %s until %s", r.ID, r.Nodes, when(r.Start), when(r.End))
}

func awaitStart(ctx context.Context, a *app, r api.Reservation) (api.Reservation, error) {
	return a.client().AwaitStart(ctx, r, func() {
		fmt.Fprintf(os.Stderr, "waiting for reservation %d to start, and for its nodes to be clean\n", r.ID)
	})
}

// firstDeployment returns the deployment that an active reservation began with.
func firstDeployment(ctx context.Context, a *app, r api.Reservation) (api.Deployment, error) {
	if r.Deployment == 0 {
		return api.Deployment{}, fmt.Errorf("the deployment of reservation %d did not start; `deployer audit` says why", r.ID)
	}
	return a.client().Deployment(ctx, r.Deployment)
}

func newReserveCommand(a *app) *cobra.Command {
	var f reserveFlags
	var noWait bool
	cmd := &cobra.Command{
		Use:   "reserve -n NODES|--count N --for LENGTH",
		Short: "Reserve nodes, now or in advance",
		Long: `Reserve nodes, now or in advance. With -e, they are deployed when the reservation starts.
When it ends they lose power and are erased.

` + exitHelp,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			r, err := f.reserve(ctx, a)
			if err != nil {
				return err
			}
			if !noWait && time.Until(r.Start) < 2*time.Second {
				if r, err = awaitStart(ctx, a, r); err != nil {
					return err
				}
			}
			report(a, r, func() { fmt.Println(describeReservation(r)) })
			if f.ref == "" || r.State != api.Active {
				return nil
			}
			d, err := firstDeployment(ctx, a, r)
			if err == nil {
				d, err = follow(ctx, a, d, time.Time{})
			}
			if err != nil {
				return err
			}
			if !a.json {
				printOutcome(d)
			}
			return deploymentStatus(d)
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return without waiting for the nodes or their deployment")
	return cmd
}

func newReservationsCommand(a *app) *cobra.Command {
	var since time.Time
	cmd := &cobra.Command{
		Use:   "reservations",
		Short: "List everyone's present and future reservations",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := a.client().Reservations(cmd.Context(), since)
			if err != nil {
				return err
			}
			report(a, list, func() {
				table("ID USER STATE START END JOB NODES NOTE", list, func(r api.Reservation) []string {
					return []string{fmt.Sprint(r.ID), strings.Join(append([]string{r.Owner}, r.With...), ","), r.State,
						when(r.Start), when(r.End), strings.TrimSpace(r.Scheduler + " " + r.Job), r.Nodes, r.Reason}
				})
			})
			return nil
		},
	}
	pastFlag(cmd, &since, "since", "also list those that ended after this")
	return cmd
}

// reservationCommand returns a command that changes the reservation named, or else the caller's only one.
func reservationCommand(a *app, use, short string, change func(context.Context, int64) (api.Reservation, error), text func(api.Reservation) string) *cobra.Command {
	var id int64
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Long:  short + ". Without an ID, that is your job's or your only one.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				if id, err = parseID(args[0]); err != nil {
					return err
				}
			}
			r, err := a.client().Current(cmd.Context(), id)
			if err == nil {
				r, err = change(cmd.Context(), r.ID)
			}
			if err == nil {
				report(a, r, func() { fmt.Println(text(r)) })
			}
			return err
		},
	}
	reservationFlag(cmd, &id)
	return cmd
}

func newExtendCommand(a *app) *cobra.Command {
	var by time.Duration
	cmd := reservationCommand(a, "extend [ID] --for LENGTH", "Add time to a reservation",
		func(ctx context.Context, id int64) (api.Reservation, error) { return a.client().Extend(ctx, id, by) }, describeReservation)
	durationFlag(cmd, &by, "for", "the `time` to add, such as 30m")
	_ = cmd.MarkFlagRequired("for")
	return cmd
}

func newReleaseCommand(a *app) *cobra.Command {
	return reservationCommand(a, "release [ID]", "End a reservation now, which erases its nodes",
		func(ctx context.Context, id int64) (api.Reservation, error) { return a.client().Release(ctx, id) },
		func(r api.Reservation) string { return fmt.Sprintf("reservation %d released: %s", r.ID, r.Nodes) })
}
