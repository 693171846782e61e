package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/openssh"
	"github.com/deployer-hpc/deployer/internal/prepare"
)

// environmentFlags say what to deploy.
type environmentFlags struct {
	ref      string
	vars     varFlags
	keys     []string
	minNodes int
	cold     bool
}

func (f *environmentFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.ref, "env", "e", "", "the `environment`: NAME[@VERSION], OWNER/NAME, FILE.hcl or sha256:DIGEST")
	cmd.Flags().StringArrayVarP(&f.keys, "key", "k", nil, "a `file` of public keys for root (default: those in ~/.ssh)")
	cmd.Flags().IntVar(&f.minNodes, "min-nodes", 0, "succeed, and retry no more, once `N` nodes are ready")
	cmd.Flags().BoolVar(&f.cold, "cold", false, "start the system through firmware, not by kexec")
	f.vars.add(cmd)
}

// request builds the environment if need be, and returns a request that lacks only its nodes.
func (f *environmentFlags) request(ctx context.Context, a *app) (api.DeployRequest, error) {
	r, _, err := f.prepare(ctx, a, false)
	return r, err
}

func (f *environmentFlags) prepare(ctx context.Context, a *app, dryRun bool) (r api.DeployRequest, p prepare.Prepared, err error) {
	r = api.DeployRequest{Vars: f.vars, MinNodes: f.minNodes, Cold: f.cold}
	if r.Keys, err = openssh.AuthorizedKeys(f.keys); err != nil {
		return r, p, err
	}
	source, err := prepare.Find(ctx, a.client(), f.ref)
	if err != nil {
		return r, p, err
	}
	err = buildFlags{}.run(func(o build.Options) (err error) {
		p, err = prepare.Preparer{Server: a.client(), Build: o, DryRun: dryRun}.Prepare(ctx, source, f.vars)
		return err
	})
	r.Environment, r.Settings = p.Version.Ref, p.Settings
	return r, p, err
}

type deployOptions struct {
	environmentFlags
	nodes                nodeFlags
	retry                int64
	replay               string
	noWait, skip         bool
	settingsOnly, dryRun bool
}

func newDeployCommand(a *app) *cobra.Command {
	var o deployOptions
	cmd := &cobra.Command{
		Use:   "deploy -e ENVIRONMENT [-n NODES]",
		Short: "Install an environment on nodes and start it",
		Long: `Install an environment on nodes and start it, building its image first if need be.
Without -n or -f, the nodes are those of your job or your only reservation.
Whatever the nodes' disks held is lost, except in /scratch. The deployment goes on if this command ends.

` + exitHelp,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runDeploy(cmd.Context(), a, o) },
	}
	o.add(cmd)
	o.nodes.addOrReservation(cmd)
	cmd.Flags().Int64Var(&o.retry, "retry", 0, "deploy again the nodes of deployment `ID` that are not ready")
	cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "print the deployment's ID and return")
	cmd.Flags().BoolVar(&o.skip, "skip-deployed", false, "leave alone the nodes that run this already, which would otherwise be reset")
	cmd.Flags().BoolVar(&o.settingsOnly, "settings-only", false, "restart the nodes with new settings, and keep their files; -e defaults to what they run")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "say what would be built, sent and lost")
	cmd.Flags().StringVar(&o.replay, "replay", "", "repeat the deployment in a `file` from \"record\" or \"env export --deployment\"")
	cmd.MarkFlagsOneRequired("env", "retry", "settings-only", "replay")
	for _, flag := range []string{"env", "var", "retry", "skip-deployed", "settings-only", "dry-run"} {
		cmd.MarkFlagsMutuallyExclusive("replay", flag)
	}
	for _, flag := range []string{"env", "nodes", "file", "reservation", "var", "key", "cold", "skip-deployed", "settings-only", "dry-run"} {
		cmd.MarkFlagsMutuallyExclusive("retry", flag)
	}
	return cmd
}

func runDeploy(ctx context.Context, a *app, o deployOptions) error {
	if o.replay != "" {
		return runReplay(ctx, a, o)
	}
	if o.ref == "" && !o.settingsOnly {
		if o.retry == 0 {
			return fault.Invalid.Errorf("-e or --replay is empty; say what to deploy")
		}
		since := time.Now()
		d, err := a.client().Retry(ctx, o.retry, api.RetryRequest{MinNodes: o.minNodes})
		if err != nil {
			return err
		}
		return o.follow(ctx, a, d, since)
	}
	set, err := o.checkNodes(ctx, a)
	if err != nil {
		return err
	}
	if o.dryRun {
		return runDryRun(ctx, a, o, set)
	}
	if o.settingsOnly {
		if _, p, err := o.prepare(ctx, a, true); err != nil {
			return err
		} else if len(p.Builds) > 0 {
			return fault.Invalid.Errorf("the image of %s has changed, which --settings-only cannot apply; deploy without it", p.Builds[0])
		}
	}
	request, err := o.request(ctx, a)
	if err != nil {
		return err
	}
	request.Nodes, request.SkipDeployed, request.SettingsOnly = set, o.skip, o.settingsOnly
	_, err = o.start(ctx, a, request)
	return err
}

// start makes a deployment and follows it.
func (o *deployOptions) start(ctx context.Context, a *app, request api.DeployRequest) (id int64, _ error) {
	d, err := a.client().Deploy(ctx, request)
	if err != nil {
		return 0, err
	}
	if !o.noWait {
		fmt.Fprintf(os.Stderr, "deploying %s on %s\n", d.Environment, request.Nodes)
	}
	return d.ID, o.follow(ctx, a, d, time.Time{})
}

func (o *deployOptions) follow(ctx context.Context, a *app, d api.Deployment, since time.Time) error {
	if o.noWait {
		report(a, d, func() { fmt.Println(d.ID) })
		return nil
	}
	return followAndReport(ctx, a, d, since)
}

// checkNodes returns the set to deploy on. A mistake about it should not cost a build.
func (o *deployOptions) checkNodes(ctx context.Context, a *app) (string, error) {
	set, err := o.nodes.orReserved(ctx, a)
	if err != nil {
		return "", err
	}
	nodes, err := a.client().Nodes(ctx, set, "")
	if err != nil {
		return "", err
	}
	if o.minNodes < 0 || o.minNodes > len(nodes) {
		return "", fault.Invalid.Errorf("--min-nodes %d cannot be met with %d nodes", o.minNodes, len(nodes))
	}
	info, err := a.client().Info(ctx)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(nodes, func(n api.Node) bool { return n.Reservation == 0 }); i >= 0 && !info.Admin {
		return "", fault.Forbidden.Errorf("%s is not reserved; run `deployer reserve -n %s --for 1h` first", nodes[i].Name, set)
	}
	if o.ref == "" {
		err = o.takeOver(ctx, a, nodes)
	}
	return set, err
}

// takeOver takes the environment that the nodes run, and those of its variables that were not given again.
func (o *deployOptions) takeOver(ctx context.Context, a *app, nodes []api.Node) error {
	var first api.Deployment
	given, seen := maps.Clone(o.vars), map[int64]bool{}
	for i, n := range nodes {
		if n.Deployment == 0 {
			return fault.Conflict.Errorf("%s has no system whose settings could change; deploy one with -e", n.Name)
		} else if seen[n.Deployment] {
			continue
		}
		d, err := a.client().Deployment(ctx, n.Deployment)
		if err != nil {
			return err
		}
		vars := varFlags{}
		maps.Copy(vars, d.Vars)
		maps.Copy(vars, given)
		if seen[d.ID] = true; i == 0 {
			first, o.ref, o.vars = d, d.Environment, vars
		} else if d.Environment != first.Environment || !maps.Equal(vars, o.vars) {
			return fault.Invalid.Errorf("%s and %s differ in their environment or its variables; name one with -e", nodes[0].Name, n.Name)
		}
	}
	return nil
}
