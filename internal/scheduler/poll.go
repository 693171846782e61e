package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

const (
	// minPause spares the scheduler, however often the server asks for a Report.
	minPause = 2 * time.Second
	// serverTimeout keeps a hung server from stopping the repair of missed hooks.
	serverTimeout = 15 * time.Second
)

// Poll reports the scheduler's state to the server every interval, or sooner
// when asked, and carries out its orders. It logs failures and goes on, and
// returns nil once ctx is done.
func Poll(ctx context.Context, s Scheduler, server Server, interval time.Duration, log *slog.Logger) error {
	if interval < minPause {
		return fmt.Errorf("poll interval %s is too short; use at least %s", interval, minPause)
	}
	p := &poller{scheduler: s, server: server, log: log}
	var wait time.Duration // the first round starts at once
	pause := minPause
	for {
		err := p.round(ctx, wait)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			log.Error("poll failed", "error", err)
			pause = min(2*pause, interval)
		} else {
			pause = minPause
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		wait = interval - pause
	}
}

type poller struct {
	scheduler Scheduler
	server    Server
	log       *slog.Logger

	// secured holds the jobs of the previous listing whose nodes were ever closed.
	// It is nil until a listing in which that was known of every job.
	secured map[jobRun]bool
}

type jobRun struct {
	id      string
	restart int
}

func (p *poller) round(ctx context.Context, wait time.Duration) error {
	awaitCtx, cancel := context.WithTimeout(ctx, wait+serverTimeout)
	stamp, awaitErr := p.server.Await(awaitCtx, wait)
	cancel()
	if err := ctx.Err(); err != nil {
		return err
	}

	// Nodes first. No job can start on a closed node, so one that is closed here
	// and has no job in the later listing is really free. The other order would
	// miss a job that started, and closed its nodes, in between.
	closed, err := p.scheduler.Closed(ctx)
	if err != nil {
		return fmt.Errorf("listing closed nodes: %w", err)
	}
	jobs, err := p.scheduler.Jobs(ctx)
	if err != nil {
		return fmt.Errorf("listing jobs: %w", err)
	}
	secured, err := p.secure(ctx, jobs, closed)
	if err != nil {
		return err
	}
	if awaitErr != nil {
		return fmt.Errorf("reaching the server: %w; used nodes stay closed until it answers", awaitErr)
	}

	syncCtx, cancel := context.WithTimeout(ctx, serverTimeout)
	orders, err := p.server.Sync(syncCtx, Report{Stamp: stamp, Closed: closed, Jobs: secured})
	cancel()
	if err != nil {
		return fmt.Errorf("reporting to the server: %w", err)
	}
	busy := nodesOf(jobs)
	toClose := without(orders.Close, slices.Concat(closed, busy))
	// Only nodes that the two listings showed to be closed and free.
	toOpen := without(orders.Open, slices.Concat(without(orders.Open, closed), busy, orders.Close))
	return errors.Join(
		p.apply(ctx, "closing", p.scheduler.Close, toClose),
		p.apply(ctx, "opening", p.scheduler.Open, toOpen),
	)
}

// secure closes the nodes that a start hook missed and returns the jobs to report.
// Reporting a job grants it and omitting one erases it, so when closing fails only
// those are omitted that cannot have been granted.
func (p *poller) secure(ctx context.Context, jobs []Job, closed []string) ([]Job, error) {
	err := p.apply(ctx, "closing", p.scheduler.Close, without(nodesOf(jobs), closed))
	var report []Job
	secured := map[jobRun]bool{}
	for _, job := range jobs {
		run := jobRun{job.ID, job.Restart}
		switch {
		case err == nil, p.secured[run], len(without(job.Nodes, closed)) < len(job.Nodes):
			secured[run] = true
			report = append(report, job)
		case p.secured == nil:
			return nil, fmt.Errorf("job %s is older than this poll and may be granted, so nothing is reported: %w", job.ID, err)
		}
	}
	if err != nil {
		p.log.Error("new jobs are not granted until their nodes are closed", "error", err)
	}
	p.secured = secured
	return report, nil
}

func (p *poller) apply(ctx context.Context, verb string, change func(context.Context, []string) error, nodes []string) error {
	if len(nodes) == 0 {
		return nil
	}
	p.log.Info(verb, "nodes", nodeset.Fold(nodes))
	if err := change(ctx, nodes); err != nil {
		return fmt.Errorf("%s %s: %w", verb, nodeset.Fold(nodes), err)
	}
	return nil
}
