package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments/kadeploy"
	"github.com/deployer-hpc/deployer/internal/bundle"
)

type importOptions struct{ from, name, dir string }

func newEnvImportCommand(a *app) *cobra.Command {
	var o importOptions
	cmd := &cobra.Command{
		Use:   "import FILE | --from registry REFERENCE | --from kadeploy FILE",
		Short: "Register what `env export` wrote, or turn Kadeploy descriptions into HCL",
		Long: `Register what "env export" wrote or pushed, as your own version with the same digest.

With --from kadeploy, turn descriptions in YAML or JSON into HCL on standard output, without a server.
FILE may then be - for standard input, and standard error names what could not be carried over.

` + exitHelp,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var b *bundle.Bundle
			var err error
			switch strings.ToLower(o.from) {
			case "kadeploy":
				return importKadeploy(a, o, args[0])
			case "file":
				b, err = bundle.Open(args[0])
			case "registry":
				b, err = bundle.Pull(cmd.Context(), args[0])
			default:
				err = fault.Invalid.Errorf("unknown format %q; use file, registry or kadeploy", o.from)
			}
			if err != nil {
				return err
			}
			return importBundle(cmd.Context(), a, o, b)
		},
	}
	cmd.Flags().StringVar(&o.from, "from", "file", "`file`, registry or kadeploy")
	cmd.Flags().StringVar(&o.name, "name", "", "register it under this `name`; with kadeploy, take only that one")
	cmd.Flags().StringVar(&o.dir, "dir", "", "write the HCL, and any lock and record, into this `directory`")
	return cmd
}

func importBundle(ctx context.Context, a *app, o importOptions, b *bundle.Bundle) error {
	v, err := during("importing "+b.Version.Name, func() (api.Version, error) { return b.Register(ctx, a.client(), o.name) })
	if err != nil {
		return err
	}
	report(a, v, func() { fmt.Println(v.Ref, v.Digest) })
	files := map[string]string{".hcl": v.Source, ".lock": v.Origin.Lock}
	if b.Record != nil {
		files[".record.json"] = recordText(*b.Record)
	}
	for suffix, text := range files {
		if o.dir != "" && text != "" {
			err = errors.Join(err, writeNew(filepath.Join(o.dir, v.Name+suffix), text))
		}
	}
	return err
}

func importKadeploy(a *app, o importOptions, path string) error {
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
