package hub

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/notify"
	"github.com/deployer-hpc/deployer/internal/swarm"
	"github.com/deployer-hpc/deployer/pxe"
)

var (
	errEnded = errors.New("this boot has ended")
	// ErrStore fails a boot whose chunks the server cannot read.
	ErrStore = errors.New("the server's image store is damaged")
	// ErrTokenStolen fails a boot whose token was claimed with two keys.
	ErrTokenStolen = errors.New("two different agents claimed this boot's token; something on the network may be posing as the node")
)

// Boot is one start of the boot kit on a node, from the offer to the agent's last task.
type Boot struct {
	ID    string
	hub   *Hub
	node  string
	token string
	warm  bool // it is started by kexec, and is not offered to firmware

	changed notify.Signal
	mu      sync.Mutex
	err     error

	sawDHCP, sawKit bool
	enrolled        bool
	key             ed25519.PublicKey

	job    Job
	taken  bool // the agent has the task
	report agentapi.Report

	polls    int
	lastPoll time.Time
}

func (b *Boot) update(change func()) {
	b.mu.Lock()
	change()
	b.mu.Unlock()
	b.changed.Broadcast()
}

// await waits until done, which runs under the lock, holds or the boot fails.
func (b *Boot) await(ctx context.Context, done func() bool) error {
	var failed error
	err := b.changed.Until(ctx, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		failed = b.err
		return failed != nil || done()
	})
	return errors.Join(err, failed)
}

func (b *Boot) fail(err error) { b.update(func() { b.err = err }) }

func (b *Boot) expected() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.warm && !b.enrolled && b.err == nil
}

func (b *Boot) saw(e pxe.Event) {
	b.update(func() {
		b.sawDHCP = b.sawDHCP || e.Stage == pxe.StageDHCP
		b.sawKit = b.sawKit || e.Stage == pxe.StageInitrd
	})
}

// enrol binds the boot to the first key that claims it.
func (b *Boot) enrol(key ed25519.PublicKey) (err error) {
	b.update(func() {
		if b.enrolled && !b.key.Equal(key) {
			b.err = ErrTokenStolen
		}
		if err = b.err; err == nil {
			b.enrolled, b.key = true, key
		}
	})
	return err
}

// AwaitDHCP waits until the node's firmware asks what to boot.
func (b *Boot) AwaitDHCP(ctx context.Context) error {
	return b.await(ctx, func() bool { return b.sawDHCP })
}

// AwaitKit waits until the node has downloaded the boot kit.
func (b *Boot) AwaitKit(ctx context.Context) error {
	return b.await(ctx, func() bool { return b.sawKit })
}

// AwaitAgent waits until the agent has enrolled.
func (b *Boot) AwaitAgent(ctx context.Context) error {
	return b.await(ctx, func() bool { return b.enrolled })
}

// Connected tells whether the agent is waiting for tasks.
func (b *Boot) Connected() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err == nil && (b.polls > 0 || time.Since(b.lastPoll) < 5*time.Second)
}

func (b *Boot) assign(job Job) {
	job.Task.ID = rand.Text()
	b.update(func() { b.job, b.taken, b.report = job, false, agentapi.Report{} })
}

// Ping waits until the agent shows that it is alive.
func (b *Boot) Ping(ctx context.Context) error {
	b.assign(Job{})
	return b.await(ctx, func() bool { return b.taken })
}

// Job is a task and what goes with it.
type Job struct {
	Task     agentapi.Task
	Image    *images.Manifest      // the only one that the agent may fetch, and only meanwhile
	Previous *images.Manifest      // of which the agent may read the manifest
	Group    string                // if set, the nodes that are writing Image for this group feed each other
	Switch   string                // as the node heard it, for when the site names none
	Sent     *atomic.Int64         // counts the bytes of Image that it is sent
	Stall    time.Duration         // how long the agent may go without progress
	Progress func(agentapi.Report) // optional

	member *swarm.Member
}

// Run has the agent carry out a job. However it returns, the agent is told to stop.
func (b *Boot) Run(ctx context.Context, job Job) (agentapi.Report, error) {
	if job.Image != nil {
		defer b.hub.join(b.node, &job)()
	}
	b.hub.jobs.Add(1)
	defer b.hub.jobs.Add(-1)
	b.assign(job)
	defer b.assign(Job{})
	stalled := fmt.Errorf("the agent made no progress for %s", job.Stall)
	for report := (agentapi.Report{}); ; {
		step, cancel := context.WithTimeoutCause(ctx, job.Stall, stalled)
		err := b.await(step, func() bool {
			if !b.report.Done && b.report.Bytes == report.Bytes {
				return false
			}
			report = b.report
			return true
		})
		cancel()
		if err != nil {
			return report, err
		}
		if job.Progress != nil {
			job.Progress(report)
		}
		if report.Error != "" {
			return report, errors.New(report.Error)
		}
		if report.Done {
			return report, nil
		}
	}
}
