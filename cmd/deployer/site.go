package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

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

func newReloadCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Have the server read its site file again (admins)",
		Long:  "Have the server read its site file again, if that is valid. Nothing that is under way is interrupted.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.client().Reload(cmd.Context()) },
	}
}
