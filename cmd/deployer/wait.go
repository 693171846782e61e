package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/progress"
)

func newWaitCommand(a *app) *cobra.Command {
	cmd := deploymentCommand(a, "wait", "Follow a deployment to its end, and exit as deploy would", func(ctx context.Context, d api.Deployment) error {
		return followAndReport(ctx, a, d, time.Now())
	})
	cmd.Long += "\n\n" + exitHelp
	return cmd
}

// follow shows a deployment's progress on standard error, and returns it when it is over.
func follow(ctx context.Context, a *app, d api.Deployment, since time.Time) (api.Deployment, error) {
	over, err := progress.Follow(ctx, a.client(), d.ID, since, os.Stderr)
	if ctx.Err() != nil {
		err = fmt.Errorf("deployment %d goes on; `deployer wait %[1]d` follows it and `deployer cancel %[1]d` stops it", d.ID)
	}
	return over, err
}

func followAndReport(ctx context.Context, a *app, d api.Deployment, since time.Time) error {
	d, err := follow(ctx, a, d, since)
	if err != nil {
		return err
	}
	report(a, d, func() { printOutcome(d) })
	return deploymentStatus(d)
}

func printOutcome(d api.Deployment) {
	ready := nodesIn(d, api.StepReady)
	printFailures(d, os.Stderr)
	fmt.Printf("deployment %d: %d of %d nodes ready in %s\n", d.ID, len(ready), len(d.Nodes), progress.Elapsed(d.Finished.Sub(d.Started)))
	if len(ready) > 0 {
		fmt.Printf("ready: %s; log in with `deployer ssh %s`\n", nodeset.Fold(ready), ready[0])
	}
	if len(ready) < len(d.Nodes) {
		fmt.Printf("to try the others again: deployer deploy --retry %d\n", d.ID)
	}
}

func deploymentStatus(d api.Deployment) error {
	switch d.State {
	case api.Done:
		return nil
	case api.Partial:
		return exitPartial
	}
	return exitFailed
}
