package scheduler

import (
	"context"
	"errors"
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

	job, class, err := s.HookJob(ctx, event, args, getenv)
	if err != nil || class == Ordinary {
		return err
	}
	var closeErr error
	if y, ok := s.(yielder); ok && class == BestEffort && event == EventStart {
		closeErr = y.yield(ctx, job.Nodes)
	} else if class == BestEffort || event == EventStart {
		closeErr = s.Close(ctx, job.Nodes)
	}
	if closeErr != nil {
		closeErr = fmt.Errorf("job %s: closing %s: %w", job.ID, nodeset.Fold(job.Nodes), closeErr)
		// A node that is granted while open could go to the next job uncleaned.
		if event == EventStart {
			return fmt.Errorf("%w; not granted until the poll can close them", closeErr)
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
		err = fmt.Errorf("job %s: telling the server of its %s: %w; the poll will repeat it", job.ID, event, err)
	}
	return errors.Join(closeErr, err)
}
