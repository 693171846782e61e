package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/internal/prepare"
)

// shown is all that is known of an environment. One that is not built has no version or image.
type shown struct {
	Name      string                  `json:"name"`
	Version   *api.Version            `json:"version,omitempty"`
	Image     *api.Image              `json:"image,omitempty"`
	Variables []environments.Variable `json:"variables,omitempty"`
	Source    string                  `json:"source"`
}

func newEnvShowCommand(a *app) *cobra.Command {
	var sourceOnly, packages bool
	cmd := &cobra.Command{
		Use:   "show ENVIRONMENT",
		Short: "Show an environment's version, image and source",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := describe(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			if packages {
				return printPackages(cmd.Context(), a, s)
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
	cmd.Flags().BoolVar(&packages, "packages", false, "print only the image's packages")
	cmd.MarkFlagsMutuallyExclusive("source", "packages")
	return cmd
}

func printPackages(ctx context.Context, a *app, s shown) error {
	if s.Version == nil {
		return fault.NotFound.Errorf("%s is not built yet; run `deployer env build`", s.Name)
	}
	list, err := a.client().Packages(ctx, s.Version.Image)
	if err == nil {
		report(a, list, func() {
			table("PACKAGE VERSION", slices.Sorted(maps.Keys(list)), func(name string) []string { return []string{name, list[name]} })
		})
	}
	return err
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
		s.Name = s.Version.Name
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
		printOrigin(*v)
	}
	if i := s.Image; i != nil {
		fmt.Printf("size     %s, %s compressed\nkernel   %s\narch     %s\n", humanize.IBytes(uint64(i.Size)), humanize.IBytes(uint64(i.Stored)), i.Kernel, cmp.Or(i.Arch, "unknown"))
	}
	fmt.Println()
}

func printOrigin(v api.Version) {
	line := func(name, value string) {
		if value != "" {
			fmt.Printf("%-8s %s\n", name, value)
		}
	}
	line("extends", v.Parent)
	line("source", v.Origin.Source)
	line("imported", v.Origin.Imported)
	if access := describeAccess(v); access != "private" {
		line("access", access)
	}
	if s := v.Origin.Snapshot; s != nil {
		line("snapshot", fmt.Sprintf("of %s, in deployment %d; the HCL is its parent's", s.Node, s.Deployment))
		printCapture(os.Stdout, s.Report)
	}
}
