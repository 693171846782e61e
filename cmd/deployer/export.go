package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments/kadeploy"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/bundle"
)

type exportOptions struct {
	output, push, kadeploy string
	deployment             int64
	allowSecrets           bool
}

// exported says where a version went.
type exported struct {
	Ref    string `json:"ref"`
	Digest string `json:"digest"`
	To     string `json:"to"`
}

func newEnvExportCommand(a *app) *cobra.Command {
	var o exportOptions
	cmd := &cobra.Command{
		Use:   "export VERSION | --deployment ID",
		Short: "Write a version to a file or a registry, for another site",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 1) == (o.deployment != 0) {
				return fault.Invalid.Errorf("name either a version or a deployment")
			}
			done, err := during("exporting", func() (exported, error) { return runExport(cmd.Context(), a, o, strings.Join(args, "")) })
			if err == nil {
				report(a, done, func() { fmt.Printf("%s %s is in %s\n", done.Ref, done.Digest, done.To) })
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "write one self-contained `file`")
	cmd.Flags().StringVar(&o.push, "push", "", "push to a registry, under this `reference`")
	cmd.Flags().StringVar(&o.kadeploy, "kadeploy", "", "write a tarball and a Kadeploy description into this `directory`")
	cmd.Flags().Int64Var(&o.deployment, "deployment", 0, "export the version of the deployment with this `ID`, and its record")
	allowSecretsFlag(cmd, &o.allowSecrets)
	cmd.MarkFlagsOneRequired("output", "push", "kadeploy")
	cmd.MarkFlagsMutuallyExclusive("output", "push", "kadeploy")
	cmd.MarkFlagsMutuallyExclusive("deployment", "kadeploy")
	return cmd
}

func runExport(ctx context.Context, a *app, o exportOptions, ref string) (done exported, err error) {
	if o.push != "" {
		if err := bundle.CheckReference(o.push); err != nil {
			return done, err
		}
	}
	var record *api.Deployment
	if o.deployment != 0 {
		d, err := a.client().Deployment(ctx, o.deployment)
		if err = errors.Join(err, checkRecord(d, o.allowSecrets)); err != nil {
			return done, err
		}
		record, ref = &d, d.Environment
	}
	v, err := a.client().Exportable(ctx, ref, o.allowSecrets)
	if err != nil {
		return done, err
	}
	done = exported{v.Ref, v.Digest, o.output}
	if o.kadeploy != "" {
		done.To, err = exportKadeploy(ctx, a, v, o.kadeploy)
		return done, err
	}
	b, err := bundle.Fetch(ctx, a.client(), v, record)
	if err != nil {
		return done, err
	}
	defer b.Close()
	if o.push != "" {
		done.To, err = b.Push(ctx, o.push)
		return done, err
	}
	return done, writeWhole(o.output, 0o666, b.Write)
}

func exportKadeploy(ctx context.Context, a *app, v api.Version, dir string) (description string, _ error) {
	image, err := a.client().Image(ctx, v.Image)
	if err != nil {
		return "", err
	}
	base, err := filepath.Abs(filepath.Join(dir, v.Name))
	if err != nil {
		return "", err
	}
	text, err := kadeploy.Exported{
		Name: v.Name, Description: v.Description, Author: v.Author, Arch: string(cmp.Or(arch.Arch(image.Arch), arch.X86).Family()), Version: v.Number,
		File: base + ".tar.zst", Kernel: image.KernelPath, Initrd: image.InitrdPath, Params: strings.Join(v.Settings.Cmdline(), " "),
	}.YAML()
	if err == nil {
		err = writeNew(base+".yaml", string(text))
	}
	if err != nil {
		return "", err
	}
	return base + ".yaml", writeWhole(base+".tar.zst", 0o666, func(w io.Writer) error { return bundle.WriteTarZst(ctx, a.client(), v.Image, w) })
}
