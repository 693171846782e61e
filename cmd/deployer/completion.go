package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/environments"
)

// addCompletion goes by the words in a command's usage, and by its flags' names.
func (a *app) addCompletion(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.addCompletion(sub)
	}
	nodes, versions := completing(a.nodeNames, cobra.ShellCompDirectiveNoFileComp), completing(a.versionNames, cobra.ShellCompDirectiveDefault)
	switch words := append(strings.Fields(cmd.Use), ""); {
	case words[1] == "NODE":
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return nodes(cmd, args, typed)
		}
	case strings.HasPrefix(words[1], "VERSION") || words[1] == "ENVIRONMENT" || words[1] == "NAME|FILE.hcl":
		cmd.ValidArgsFunction = versions
	}
	if f := cmd.Flags().ShorthandLookup("n"); f != nil {
		_ = cmd.RegisterFlagCompletionFunc(f.Name, nodes)
	}
	if f := cmd.Flags().ShorthandLookup("e"); f != nil {
		_ = cmd.RegisterFlagCompletionFunc(f.Name, versions)
	}
}

// completing offers the names that go on from what follows the last comma. It does not wait long for the server.
func completing(names func(context.Context) []string, otherwise cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (found []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		before := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, name := range names(ctx) {
			if strings.HasPrefix(before+name, typed) {
				found = append(found, before+name)
			}
		}
		return found, otherwise
	}
}

func (a *app) nodeNames(ctx context.Context) (names []string) {
	nodes, _ := a.client().Nodes(ctx, "", "")
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func (a *app) versionNames(ctx context.Context) []string {
	names := environments.Shipped()
	me, _ := a.client().Info(ctx)
	versions, _ := a.client().Versions(ctx)
	for _, v := range versions {
		if names = append(names, v.Ref); v.Owner == "" || v.Owner == me.User {
			names = append(names, v.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
