package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/inventory"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// passwordName is where init puts the BMCs' password, beside the site file.
const passwordName = "bmc-password"

// siteEditor adds to the running server's site file.
type siteEditor struct {
	*app
	login api.Login
	path  string
}

func (e *siteEditor) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&e.login.Protocol, "bmc-protocol", "ipmi", "`ipmi` or redfish")
	cmd.Flags().StringVar(&e.login.Username, "bmc-user", "admin", "the BMCs' `user`")
	cmd.Flags().StringVar(&e.login.PasswordFile, "bmc-password-file", "", "a `file` with their password (default: "+passwordName+" beside the site file)")
	cmd.Flags().StringVar(&e.login.CAFile, "bmc-ca-file", "", "for Redfish, a `file` of the authorities of their certificates")
}

// open makes sure, before any machine is switched, that the outcome can be saved.
func (e *siteEditor) open(ctx context.Context) error {
	info, err := e.client().Info(ctx)
	if err != nil {
		return err
	} else if e.path = info.SiteFile; e.path == "" {
		return fault.Forbidden.Errorf("only admins may do this, on the server's own machine")
	}
	e.login.Protocol = strings.ToLower(e.login.Protocol)
	e.login.PasswordFile, err = filepath.Abs(cmp.Or(e.login.PasswordFile, filepath.Join(filepath.Dir(e.path), passwordName)))
	if err == nil && e.login.CAFile != "" {
		e.login.CAFile, err = filepath.Abs(e.login.CAFile)
	}
	return cmp.Or(err, inventory.Edit(e.path, func(text string) (string, error) { return text, nil }))
}

func (e *siteEditor) add(ctx context.Context, machines []api.Machine) error {
	return e.apply(ctx, func(text string) (string, error) {
		return strings.TrimRight(text, "\n") + "\n" + inventory.Blocks(machines, e.login), nil
	})
}

func (e *siteEditor) replace(ctx context.Context, machines []api.Machine) error {
	return e.apply(ctx, func(text string) (string, error) {
		s, err := site.Parse(e.path, []byte(text))
		for i := 0; i < len(machines) && err == nil; i++ {
			if n, ok := s.Node(machines[i].Name); ok {
				text, err = inventory.ReplaceMACs(text, n.MACs, machines[i].MACs)
			}
		}
		return text, err
	})
}

func (e *siteEditor) apply(ctx context.Context, change func(string) (string, error)) error {
	if err := inventory.Edit(e.path, change); err != nil {
		return fault.Invalid.Wrap(err)
	}
	return e.client().Reload(ctx)
}

func newAddCommand(a *app) *cobra.Command {
	e := &siteEditor{app: a}
	cmd := &cobra.Command{
		Use:   "add FILE.csv",
		Short: "Add the nodes of a spreadsheet to the site (admins)",
		Long:  "Add nodes to the site file, and have the server read it again. The columns are name, mac, ip and bmc, and\noptionally firmware and arch. Any other becomes a property.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := usertext.ReadFile(args[0], inventory.MaxCSVSize)
			var machines []api.Machine
			if err == nil {
				machines, err = inventory.ReadCSV(data)
			}
			if err != nil {
				return fault.Invalid.Errorf("%s: %w", args[0], err)
			}
			if err = e.open(cmd.Context()); err == nil {
				err = e.add(cmd.Context(), machines)
			}
			if err == nil {
				report(a, machines, func() { fmt.Printf("added %d nodes to %s\n", len(machines), e.path) })
			}
			return err
		},
	}
	e.addFlags(cmd)
	return cmd
}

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

func newReloadCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Have the server read its site file again (admins)",
		Long:  "Have the server read its site file again, if that is valid. Nothing that is under way is interrupted.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.client().Reload(cmd.Context()) },
	}
}
