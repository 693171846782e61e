package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// nodeGroups sorts the nodes by state and by reservation. "mine" is those that the caller has now.
func (a *app) nodeGroups(ctx context.Context) (map[string][]string, error) {
	nodes, err := a.client().Nodes(ctx, "", "")
	if err != nil {
		return nil, err
	}
	reservations, err := a.client().Reservations(ctx, time.Time{})
	mine := map[int64]bool{}
	for _, r := range reservations {
		mine[r.ID] = r.Mine && r.State == api.Active
	}
	groups := map[string][]string{"all": {}, "mine": {}}
	for _, n := range nodes {
		for group, member := range map[string]bool{"all": true, n.State: true, "mine": mine[n.Reservation], fmt.Sprint("reservation_", n.Reservation): n.Reservation != 0} {
			if member {
				groups[group] = append(groups[group], n.Name)
			}
		}
	}
	return groups, err
}

func newGroupsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "groups [GROUP]",
		Short: "List the groups of nodes, or one group's nodes, for ClusterShell",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			groups, err := a.nodeGroups(cmd.Context())
			if err != nil {
				return err
			} else if len(args) == 0 {
				printNames(a, slices.Sorted(maps.Keys(groups)))
			} else {
				report(a, groups[args[0]], func() { fmt.Println(nodeset.Fold(groups[args[0]])) })
			}
			return nil
		},
	}
}

type ansibleGroup struct {
	Hosts map[string]*ansibleHost `json:"hosts"`
}

type ansibleHost struct {
	User    string `json:"ansible_user"`
	Options string `json:"ansible_ssh_common_args"`
}

func newInventoryCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "inventory",
		Short: "Print an Ansible inventory, whose hosts are reached through the server",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			groups, err := a.nodeGroups(cmd.Context())
			if err != nil {
				return err
			}
			_, setup, err := a.reach(cmd.Context(), "")
			if err != nil {
				return err
			}
			inventory := map[string]ansibleGroup{}
			for group, names := range groups {
				inventory[group] = ansibleGroup{map[string]*ansibleHost{}}
				for _, name := range names {
					inventory[group].Hosts[name] = nil
				}
			}
			for _, name := range groups["all"] {
				inventory["all"].Hosts[name] = &ansibleHost{"root", shellescape.QuoteCommand(setup.Flags(name))}
			}
			return json.NewEncoder(os.Stdout).Encode(inventory)
		},
	}
}
