package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/deployer-hpc/deployer/api"
)

// preview is what --dry-run reports.
type preview struct {
	Builds []string     `json:"builds"`
	Nodes  []api.Result `json:"nodes"`
}

func runDryRun(ctx context.Context, a *app, o deployOptions, set string) error {
	request, prepared, err := o.prepare(ctx, a, true)
	if err != nil {
		return err
	}
	request.Nodes, request.SkipDeployed, request.SettingsOnly = set, o.skip, o.settingsOnly
	results, err := a.client().Preview(ctx, api.PreviewRequest{DeployRequest: request, Image: prepared.Version.Image})
	if err != nil {
		return err
	}
	report(a, preview{append([]string{}, prepared.Builds...), results}, func() {
		if len(prepared.Builds) == 0 {
			fmt.Println("nothing would be built")
		} else {
			fmt.Println("would build", strings.Join(prepared.Builds, ", then "))
		}
		printResults(results)
	})
	return resultsStatus(results)
}
