package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/inventory"
)

func newDiscoverCommand(a *app) *cobra.Command {
	e := &siteEditor{app: a}
	var r api.DiscoverRequest
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "discover --names NAMES --bmcs ADDRESSES",
		Short: "Find new machines, and add them to the site (admins)",
		Long: `Boot unknown machines into the agent, which writes nothing, pair each with its BMC, and add them to the site file.
Without --bmcs, switch them on yourself, in order; the outcome is then a CSV, to complete for "nodes add".

` + exitHelp,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r.Seconds = int(wait.Seconds())
			return e.discover(cmd.Context(), r)
		},
	}
	e.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&r.Names, "names", "", "a node `set`, whose free names are given out in the order of the BMCs")
	flags.StringVar(&r.BMCs, "bmcs", "", "the BMCs' `addresses`, written as a node set")
	flags.StringVar(&r.Replace, "replace", "", "find the new boards of drained `nodes`, which keep their names")
	flags.StringVar(&r.Network, "network", "", "the `network` that they boot from, if the site has several")
	flags.StringVar(&r.FirstIP, "first-ip", "", "the `address` to count up from (default: after the last node's)")
	flags.BoolVar(&r.SecureBoot, "secure-boot", false, "they enforce Secure Boot")
	flags.BoolVar(&r.Running, "restart-running", false, "also restart machines that are on")
	durationFlag(cmd, &wait, "wait", "how `long` to wait for them (default: the site's timeouts for firmware and agent)")
	cmd.MarkFlagsOneRequired("names", "replace")
	for _, flag := range []string{"names", "bmcs", "network", "first-ip", "secure-boot"} {
		cmd.MarkFlagsMutuallyExclusive("replace", flag)
	}
	return cmd
}

func (e *siteEditor) discover(ctx context.Context, r api.DiscoverRequest) error {
	if err := e.open(ctx); err != nil {
		return err
	}
	r.Login = e.login
	all, err := during("waiting for the machines to boot", func() ([]api.Machine, error) { return e.client().Discover(ctx, r) })
	if err != nil {
		return err
	}
	named := slices.DeleteFunc(slices.Clone(all), func(m api.Machine) bool { return m.Name == "" })
	for _, m := range all {
		if m.Error != "" {
			fmt.Fprintf(os.Stderr, "%s: %s\n", cmp.Or(m.BMC, strings.Join(m.MACs, " ")), m.Error)
		}
	}
	switch {
	case len(named) == 0:
		return errors.New("no machine was found")
	case r.Replace != "":
		err = e.replace(ctx, named)
	case r.BMCs != "":
		err = e.add(ctx, named)
	}
	report(e.app, all, func() {
		if err != nil || r.Replace+r.BMCs == "" { // so that nothing is lost
			err = errors.Join(err, inventory.WriteCSV(os.Stdout, named))
			return
		}
		table("NODE ADDRESS MAC BMC FIRMWARE HARDWARE", named, func(m api.Machine) []string { return []string{m.Name, m.IP, m.MACs[0], m.BMC, m.Firmware, m.Summary} })
	})
	return cmp.Or(err, statusFor(len(all)-len(named), len(all)))
}
