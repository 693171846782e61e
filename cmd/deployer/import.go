package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/environments/kadeploy"
	"github.com/deployer-hpc/deployer/internal/fault"
)

type importOptions struct{ from, name, dir string }

func newEnvImportCommand(a *app) *cobra.Command {
	var o importOptions
	cmd := &cobra.Command{
		Use:   "import --from kadeploy FILE",
		Short: "Turn Kadeploy descriptions into HCL, without a server",
		Long: `Turn Kadeploy descriptions, in YAML or JSON, into HCL on standard output. FILE may be - for standard input.
Standard error names what could not be carried over.

` + exitHelp,
		Example: "  deployer env import --from kadeploy mine.yaml > mine.hcl\n  deployer env import --from kadeploy all.json --dir environments",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return runImport(a, o, args[0]) },
	}
	cmd.Flags().StringVar(&o.from, "from", "", "the `format` of FILE: kadeploy")
	cmd.Flags().StringVar(&o.name, "name", "", "take only the environment with this `name`")
	cmd.Flags().StringVar(&o.dir, "dir", "", "write NAME.hcl for each environment into this `directory`")
	_ = cmd.MarkFlagRequired("from")
	return cmd
}

func runImport(a *app, o importOptions, path string) error {
	if !strings.EqualFold(o.from, "kadeploy") {
		return fault.Invalid.Errorf("unknown format %q; use --from kadeploy", o.from)
	}
	all, err := readKadeploy(path)
	if err != nil {
		return fault.Invalid.Errorf("%s: %w", path, err)
	}
	if o.name != "" {
		if all = slices.DeleteFunc(all, func(e kadeploy.Environment) bool { return !strings.EqualFold(e.Name, o.name) }); len(all) == 0 {
			return fault.Invalid.Errorf("%s has no environment %q; run this without --name to see the names", path, o.name)
		}
	}
	var texts []string
	for _, e := range all {
		if e.Refusal != "" {
			fmt.Fprintf(os.Stderr, "%s: not imported: %s\n", e.Name, e.Refusal)
			continue
		}
		for _, lost := range e.Lost {
			fmt.Fprintf(os.Stderr, "%s: %s\n", e.Name, lost)
		}
		if texts = append(texts, e.HCL); o.dir != "" {
			if err := writeNew(filepath.Join(o.dir, e.Name+".hcl"), e.HCL); err != nil {
				return err
			}
		}
	}
	report(a, all, func() {
		if o.dir != "" {
			return
		}
		if fmt.Print(strings.Join(texts, "\n")); len(texts) > 1 {
			fmt.Fprintf(os.Stderr, "these are %d environments, and each needs a file of its own: use --dir or --name\n", len(texts))
		}
	})
	return statusFor(len(all)-len(texts), len(all))
}

func readKadeploy(path string) (_ []kadeploy.Environment, err error) {
	f := os.Stdin
	if path != "-" {
		if f, err = os.Open(path); err != nil {
			return nil, errors.Unwrap(err)
		}
		defer f.Close()
	}
	data, err := io.ReadAll(io.LimitReader(f, kadeploy.MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	return kadeploy.Convert(data)
}

// writeNew never replaces a file that differs, which the user may have edited.
func writeNew(path, text string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) != text {
		return fault.Conflict.Errorf("%s exists and differs; remove it, or use another directory", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o666)
}
