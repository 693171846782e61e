package main

import (
	"context"
	"encoding/csv"
	"os"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
)

// drawSeries writes a row for each node at each interval, until the time is up or the user interrupts.
func drawSeries(ctx context.Context, a *app, set string, every, length time.Duration) error {
	if every < time.Second {
		return fault.Invalid.Errorf("BMCs measure at most once a second; give --every 1s or more")
	}
	if length > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, length)
		defer cancel()
	}
	out := csv.NewWriter(os.Stdout)
	rows := [][]string{{"time", "node", "watts", "error"}}
	for tick := time.Tick(every); ; rows = nil {
		now := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
		results, err := a.client().Power(ctx, api.PowerRequest{Nodes: set, Action: "draw"})
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		for _, r := range results {
			rows = append(rows, []string{now, r.Node, r.Value, r.Error})
		}
		if err := out.WriteAll(rows); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}
