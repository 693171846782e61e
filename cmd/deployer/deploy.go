package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/fault"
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
	keys, err := openssh.AuthorizedKeys(f.keys)
	if err != nil {
		return api.DeployRequest{}, err
	}
	source, err := prepare.Find(ctx, a.client(), f.ref)
	if err != nil {
		return api.DeployRequest{}, err
	}
	r := api.DeployRequest{Vars: f.vars, Keys: keys, MinNodes: f.minNodes, Cold: f.cold}
	err = buildFlags{}.run(func(o build.Options) error {
		v, settings, err := source.Register(ctx, a.client(), f.vars, o)
		r.Environment, r.Settings = v.Ref, settings
		return err
	})
	return r, err
}

type deployOptions struct {
	environmentFlags
	nodes        nodeFlags
	retry        int64
	noWait, skip bool
}

func newDeployCommand(a *app) *cobra.Command {
	var o deployOptions
	cmd := &cobra.Command{
		Use:   "deploy -e ENVIRONMENT [-n NODES]",
		Short: "Install an environment on nodes and start it",
		Long: `Install an environment on nodes and start it, building its image first if need be.
Without -n or -f, the nodes are those of your job or your only reservation.
Whatever the nodes' disks held is lost. The deployment goes on if this command ends.

` + exitHelp,
		Example: `  deployer deploy -e debian-mpi -n node-[1-4]
  deployer deploy -e ./mine.hcl -f $OAR_NODEFILE --var mtu=9000 --min-nodes 30
  deployer deploy --retry 12`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runDeploy(cmd.Context(), a, o) },
	}
	o.add(cmd)
	o.nodes.addOrReservation(cmd)
	cmd.Flags().Int64Var(&o.retry, "retry", 0, "deploy again the nodes of deployment `ID` that are not ready")
	cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "print the deployment's ID and return")
	cmd.Flags().BoolVar(&o.skip, "skip-deployed", false, "leave alone the nodes that run this already, which would otherwise be reset")
	cmd.MarkFlagsOneRequired("env", "retry")
	for _, flag := range []string{"env", "nodes", "file", "reservation", "var", "key", "cold", "skip-deployed"} {
		cmd.MarkFlagsMutuallyExclusive("retry", flag)
	}
	return cmd
}

func runDeploy(ctx context.Context, a *app, o deployOptions) error {
	var (
		d     api.Deployment
		since time.Time
		err   error
	)
	if o.ref == "" {
		since = time.Now()
		d, err = a.client().Retry(ctx, o.retry, api.RetryRequest{MinNodes: o.minNodes})
	} else {
		d, err = startDeployment(ctx, a, o)
	}
	if err != nil {
		return err
	}
	if o.noWait {
		report(a, d, func() { fmt.Println(d.ID) })
		return nil
	}
	return followAndReport(ctx, a, d, since)
}

func startDeployment(ctx context.Context, a *app, o deployOptions) (api.Deployment, error) {
	set, err := o.nodes.orReserved(ctx, a)
	if err != nil {
		return api.Deployment{}, err
	}
	// A mistake about the nodes should not cost a build.
	nodes, err := a.client().Nodes(ctx, set, "")
	if err != nil {
		return api.Deployment{}, err
	}
	if o.minNodes < 0 || o.minNodes > len(nodes) {
		return api.Deployment{}, fault.Invalid.Errorf("--min-nodes %d cannot be met with %d nodes", o.minNodes, len(nodes))
	}
	info, err := a.client().Info(ctx)
	if err != nil {
		return api.Deployment{}, err
	}
	if i := slices.IndexFunc(nodes, func(n api.Node) bool { return n.Reservation == 0 }); i >= 0 && !info.Admin {
		return api.Deployment{}, fault.Forbidden.Errorf("%s is not reserved; run `deployer reserve -n %s --for 1h` first", nodes[i].Name, set)
	}
	request, err := o.request(ctx, a)
	if err != nil {
		return api.Deployment{}, err
	}
	request.Nodes, request.SkipDeployed = set, o.skip
	d, err := a.client().Deploy(ctx, request)
	if err == nil && !o.noWait {
		fmt.Fprintf(os.Stderr, "deploying %s on %s\n", d.Environment, set)
	}
	return d, err
}
