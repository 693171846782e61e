package scheduler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func equal[E Job | string](t *testing.T, got, want []E) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// environment makes a getenv from NAME=VALUE settings.
func environment(settings ...string) func(string) string {
	return func(name string) string {
		for _, setting := range settings {
			if value, ok := strings.CutPrefix(setting, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

// replies maps the start of a command line to what it prints. Any other command fails.
type replies map[string]string

// scripted returns a scheduler whose programs give the replies, and a function
// that lists the commands run since it was last called.
func scripted(t *testing.T, kind string, r replies) (s Scheduler, ran func() []string) {
	t.Helper()
	dir := t.TempDir()
	log := filepath.Join(dir, "log")
	var script strings.Builder
	fmt.Fprintf(&script, "#!/bin/sh\nline=\"${0##*/} $*\"\nprintf '%%s\\n' \"$line\" >>%s\ncase $line in\n", shellescape.Quote(log))
	for start, out := range r {
		fmt.Fprintf(&script, "%s*) printf %%s %s;;\n", shellescape.Quote(start), shellescape.Quote(out))
	}
	script.WriteString("*) echo refused >&2; exit 1;;\nesac\n")
	for name := range strings.FieldsSeq("squeue sinfo scontrol oarstat oarnodes oarnodesetting qstat qselect qconf pbsnodes") {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(script.String()), 0o755))
	}
	s, err := New(kind, Options{BinDir: dir})
	must(t, err)
	return s, func() []string {
		text, _ := os.ReadFile(log) // absent if nothing ran
		must(t, os.RemoveAll(log))
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
}

// A world is both a Scheduler and a Server. It notes every call, in order.
type world struct {
	jobs       []Job
	bestEffort bool
	closed     []string
	orders     Orders
	// fail and hang name the methods that do so.
	fail, hang []string
	// eager makes Await return at once.
	eager bool
	calls []string
}

func (w *world) call(ctx context.Context, method string, details ...string) error {
	w.calls = append(w.calls, strings.Join(append([]string{method}, details...), " "))
	if slices.Contains(w.hang, method) {
		<-ctx.Done()
		return ctx.Err()
	}
	if slices.Contains(w.fail, method) {
		return errors.New(method + " broke")
	}
	return nil
}

func (w *world) HookJob(ctx context.Context, _ string, _ []string, _ func(string) string) (Job, Class, error) {
	if err := w.call(ctx, "HookJob"); err != nil || len(w.jobs) == 0 {
		return Job{}, Ordinary, err
	}
	if w.bestEffort {
		return w.jobs[0], BestEffort, nil
	}
	return w.jobs[0], Deploy, nil
}

func (w *world) Jobs(ctx context.Context) ([]Job, error)      { return w.jobs, w.call(ctx, "Jobs") }
func (w *world) Closed(ctx context.Context) ([]string, error) { return w.closed, w.call(ctx, "Closed") }
func (w *world) Close(ctx context.Context, n []string) error  { return w.call(ctx, "Close", n...) }
func (w *world) Open(ctx context.Context, n []string) error   { return w.call(ctx, "Open", n...) }
func (w *world) yield(ctx context.Context, n []string) error  { return w.call(ctx, "yield", n...) }
func (w *world) Start(ctx context.Context, job Job) error     { return w.call(ctx, "Start", job.ID) }

func (w *world) End(ctx context.Context, id string, restart int) error {
	return w.call(ctx, "End", id, fmt.Sprint(restart))
}

func (w *world) Await(ctx context.Context, limit time.Duration) (int64, error) {
	if err := w.call(ctx, "Await"); err != nil {
		return 0, err
	}
	if !w.eager {
		select {
		case <-time.After(limit):
		case <-ctx.Done():
		}
	}
	return 42, nil
}

func (w *world) Sync(ctx context.Context, r Report) (Orders, error) {
	var ids []string
	for _, job := range r.Jobs {
		ids = append(ids, job.ID)
	}
	return w.orders, w.call(ctx, "Sync", fmt.Sprint(r.Stamp, r.Closed, ids))
}
