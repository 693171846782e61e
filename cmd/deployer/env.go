package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/prepare"
)

func newEnvCommand(a *app) *cobra.Command {
	return group("env", "Build, compare, share, carry and remove environments",
		newEnvListCommand(a), newEnvShowCommand(a), newEnvValidateCommand(a), newEnvBuildCommand(a, false), newEnvBuildCommand(a, true), newEnvDiffCommand(a),
		newEnvExportCommand(a), newEnvImportCommand(a), newEnvPublishCommand(a), newEnvRemoveCommand(a),
		newEnvShareCommand(a, "share", "Let users or groups deploy a version", false), newEnvShareCommand(a, "unshare", "Stop users or groups from deploying a version", true),
		newEnvPinCommand(a, "pin", "Protect a version from removal", true), newEnvPinCommand(a, "unpin", "Allow a version's removal again", false))
}

func newEnvListCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the environments that you can deploy",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			versions, err := prepare.List(cmd.Context(), a.client())
			if err != nil {
				return err
			}
			if !all {
				versions = slices.CompactFunc(versions, func(x, y api.Version) bool { return x.Name == y.Name && x.Owner == y.Owner })
			}
			report(a, versions, func() {
				table("NAME VERSION DIGEST CREATED DESCRIPTION", versions, func(v api.Version) []string {
					return []string{v.Name, cmp.Or(v.Ref, "not built yet"), fmt.Sprintf("%.19s", v.Digest), when(v.Created), v.Description}
				})
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list older versions too")
	return cmd
}

func newEnvValidateCommand(a *app) *cobra.Command {
	var vars varFlags
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check an environment file, without a server, a network or its image",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			source, err := prepare.FromFile(args[0])
			if err != nil {
				return err
			}
			env, err := source.Evaluate(vars)
			if err == nil {
				report(a, env, func() { fmt.Printf("%s: environment %q is valid\n", args[0], env.Name) })
			}
			return err
		},
	}
	vars.add(cmd)
	return cmd
}

func newEnvBuildCommand(a *app, lock bool) *cobra.Command {
	var vars varFlags
	var flags buildFlags
	var node string
	cmd := &cobra.Command{
		Use:   "build NAME|FILE.hcl",
		Short: "Build an environment and register it, as deploy would",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := prepare.Find(cmd.Context(), a.client(), args[0])
			if err != nil {
				return err
			}
			if lock && source.Path == "" {
				return fault.Invalid.Errorf("a lock lies beside a file; `deployer env show --source %s` prints one", args[0])
			}
			if source.Version != nil && flags.fresh {
				return fault.Invalid.Errorf("%s is a version, which never changes; build its file with --fresh instead", source.Version.Ref)
			}
			var v api.Version
			if err := flags.run(func(o build.Options) (err error) {
				if node != "" {
					if o.Remote, err = a.shellOn(cmd.Context(), node); err != nil {
						return err
					}
				}
				prepared, err := prepare.Preparer{Server: a.client(), Build: o, Lock: lock}.Prepare(cmd.Context(), source, vars)
				v = prepared.Version
				return err
			}); err != nil {
				return err
			}
			report(a, v, func() { fmt.Println(v.Ref, v.Digest) })
			return nil
		},
	}
	if lock {
		cmd.Use, cmd.Short = "lock FILE.hcl", "Build with today's sources and packages, and pin them in FILE.lock and FILE.lock.tar"
	}
	vars.add(cmd)
	flags.add(cmd)
	cmd.Flags().StringVar(&node, "on", "", "run the steps on a deployed `node` of yours, where this machine cannot")
	return cmd
}

// shellOn returns a way to run scripts as root on one node.
func (a *app) shellOn(ctx context.Context, node string) (func(context.Context, string) *exec.Cmd, error) {
	nodes, setup, err := a.reachable(ctx, node)
	if err == nil && len(nodes) != 1 {
		err = fault.Invalid.Errorf("--on takes one node")
	}
	return func(ctx context.Context, script string) *exec.Cmd {
		return setup.Command(ctx, "ssh", nodes[0], nodes[0], script)
	}, err
}
