package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// The events that a hook is called for.
const (
	EventStart = "start"
	EventEnd   = "end"
)

const (
	// hookBudget leaves the rest of a second to starting and ending the process.
	hookBudget = 750 * time.Millisecond
	// minNotify is what the server gets even when the scheduler used up the budget.
	minNotify = 200 * time.Millisecond
	// hookTimeout is below the 30 s after which OpenPBS, the least patient, fails a job.
	hookTimeout = 25 * time.Second
)

// Hook handles the start or end of a job, given the arguments and environment
// that the scheduler passed. The poll repairs whatever fails here, so the caller
// should report an error and still exit with status 0.
func Hook(ctx context.Context, s Scheduler, server Server, event string, args []string, getenv func(string) string) error {
	if event != EventStart && event != EventEnd {
		return fmt.Errorf("unknown hook %q; use %s or %s", event, EventStart, EventEnd)
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()

	job, deploy, err := s.HookJob(ctx, event, args, getenv)
	if err != nil || !deploy {
		return err
	}
	if event == EventStart {
		// A node that is granted while open could go to the next job uncleaned.
		if err := s.Close(ctx, job.Nodes); err != nil {
			return fmt.Errorf("job %s: not granted, because closing %s failed: %w", job.ID, nodeset.Fold(job.Nodes), err)
		}
	}

	ctx, cancel = context.WithTimeout(ctx, max(hookBudget-time.Since(began), minNotify))
	defer cancel()
	if event == EventStart {
		err = server.Start(ctx, job)
	} else {
		err = server.End(ctx, job.ID, job.Restart)
	}
	if err != nil {
		return fmt.Errorf("job %s: telling the server of its %s: %w; the poll will repeat it", job.ID, event, err)
	}
	return nil
}
