package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/fault"
	"github.com/deployer-hpc/deployer/internal/prepare"
)

func newEnvCommand(a *app) *cobra.Command {
	return group("env", "List, check, build and import environments", newEnvListCommand(a), newEnvShowCommand(a), newEnvValidateCommand(a), newEnvBuildCommand(a), newEnvImportCommand(a))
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

// shown is all that is known of an environment. One that is not built has no version or image.
type shown struct {
	Name      string                  `json:"name"`
	Version   *api.Version            `json:"version,omitempty"`
	Image     *api.Image              `json:"image,omitempty"`
	Variables []environments.Variable `json:"variables,omitempty"`
	Source    string                  `json:"source"`
}

func newEnvShowCommand(a *app) *cobra.Command {
	var sourceOnly bool
	cmd := &cobra.Command{
		Use:     "show ENVIRONMENT",
		Short:   "Show an environment's version, image and source",
		Example: "  deployer env show debian-mpi\n  deployer env show --source debian-mpi > mine.hcl",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := describe(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			report(a, s, func() {
				if !sourceOnly {
					printShown(s)
				}
				fmt.Println(strings.TrimRight(s.Source, "\n"))
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&sourceOnly, "source", false, "print only the HCL")
	return cmd
}

func describe(ctx context.Context, a *app, ref string) (shown, error) {
	source, err := prepare.Find(ctx, a.client(), ref)
	if err != nil {
		return shown{}, err
	}
	s := shown{Name: source.File.Name(), Version: source.Version, Variables: source.File.Variables(), Source: source.Text}
	if s.Version == nil {
		if v, err := a.client().Version(ctx, s.Name); err == nil && v.Source == s.Source {
			s.Version = &v
		}
	}
	if s.Version != nil {
		if image, err := a.client().Image(ctx, s.Version.Image); err == nil {
			s.Image = &image
		}
	}
	return s, nil
}

func printShown(s shown) {
	if v := s.Version; v == nil {
		fmt.Printf("%s is not built yet\n", s.Name)
	} else {
		fmt.Printf("version  %s\ndigest   %s\ncreated  %s by %s\nimage    %s\n", v.Ref, v.Digest, when(v.Created), v.Author, v.Image)
		if v.Parent != "" {
			fmt.Printf("extends  %s\n", v.Parent)
		}
	}
	if i := s.Image; i != nil {
		fmt.Printf("size     %s, %s compressed\nkernel   %s\narch     %s\n", humanize.IBytes(uint64(i.Size)), humanize.IBytes(uint64(i.Stored)), i.Kernel, cmp.Or(i.Arch, "unknown"))
	}
	fmt.Println()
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

func newEnvBuildCommand(a *app) *cobra.Command {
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
				prepared, err := prepare.Preparer{Server: a.client(), Build: o}.Prepare(cmd.Context(), source, vars)
				v = prepared.Version
				return err
			}); err != nil {
				return err
			}
			report(a, v, func() { fmt.Println(v.Ref, v.Digest) })
			return nil
		},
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
