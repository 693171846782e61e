package progress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
)

// Follow shows a deployment on out until it is over, and returns its final state.
// In a pipe it prints the events from the time since.
func Follow(ctx context.Context, server *client.Client, id int64, since time.Time, out io.Writer) (api.Deployment, error) {
	fetch := func() (api.Deployment, error) { return server.Deployment(ctx, id) }
	s := screenOf(out)
	if s == nil {
		if err := PrintLog(ctx, server, id, true, func(e api.Event) {
			if !e.Time.Before(since) {
				fmt.Fprintln(out, EventLine(e))
			}
		}); err != nil {
			return api.Deployment{}, err
		}
		return client.Patiently(ctx, fetch)
	}
	for {
		d, err := client.Patiently(ctx, func() (api.Deployment, error) { return server.Brief(ctx, id) })
		if err != nil {
			return d, err
		}
		s.draw(Table(d, s.height()-2))
		if d.State != api.Running {
			return client.Patiently(ctx, fetch)
		}
		time.Sleep(200*time.Millisecond + time.Duration(len(d.Steps))*100*time.Millisecond)
	}
}

// PrintLog passes each of a deployment's events to show; with follow, until the deployment is over.
func PrintLog(ctx context.Context, server *client.Client, id int64, follow bool, show func(api.Event)) error {
	for after := int64(0); ; {
		fetch := func() (api.Log, error) { return server.Log(ctx, id, after, follow) }
		log, err := fetch()
		if follow && errors.Is(err, client.ErrUnreachable) {
			log, err = client.Patiently(ctx, fetch)
		}
		if err != nil {
			return err
		}
		for _, e := range log.Events {
			show(e)
			after = e.ID
		}
		if log.End || !follow && len(log.Events) == 0 {
			return nil
		}
	}
}

// EventLine writes an event as a line of a log.
func EventLine(e api.Event) string {
	parts := slices.DeleteFunc([]string{e.Node, e.Step, e.Message}, func(s string) bool { return s == "" })
	return e.Time.Local().Format(time.TimeOnly) + " " + strings.Join(parts, ": ")
}

// Table shows a deployment in at most height lines: one for each node if they fit, else one for each step.
func Table(d api.Deployment, height int) []string {
	now := time.Now()
	if d.State != api.Running {
		now = d.Finished
	}
	lines := []string{fmt.Sprintf("deployment %d: %s, %s, %s", d.ID, d.Environment, d.State, Elapsed(now.Sub(d.Started)))}
	if len(d.Nodes) >= height || d.Steps != nil {
		return append(lines, stepLines(d)...)
	}
	width := 0
	for _, t := range d.Nodes {
		width = max(width, len(t.Node))
	}
	for _, t := range d.Nodes {
		detail := Elapsed(now.Sub(t.Since))
		switch {
		case t.Step == api.StepReady || t.Step == api.StepFailed || t.Step == api.StepCancelled:
			detail = "after " + Elapsed(t.Since.Sub(d.Started))
			if len(t.Times) > 0 {
				detail += fmt.Sprintf(" (%s; %s from the server)", StepTimes(t.Times), humanize.IBytes(uint64(t.Sent)))
			}
		case t.Total > 0:
			detail = bar(t.Written, t.Total) + "  " + detail
		}
		if t.Attempt > 1 {
			detail += fmt.Sprintf(", attempt %d", t.Attempt)
		}
		lines = append(lines, fmt.Sprintf("  %-*s  %-9s  %s", width, t.Node, t.Step, detail))
	}
	return lines
}

// StepTimes lists where time went.
func StepTimes(times []api.StepTime) string {
	parts := make([]string, len(times))
	for i, t := range times {
		parts[i] = t.Step + " " + Seconds(t.Seconds)
	}
	return strings.Join(parts, ", ")
}

func stepLines(d api.Deployment) (lines []string) {
	if d.Steps == nil {
		var steps api.Steps
		for _, t := range d.Nodes {
			steps.Add(t)
		}
		d.Steps = steps.Groups()
	}
	var written, total int64
	for _, g := range d.Steps {
		lines = append(lines, fmt.Sprintf("  %-9s %6d  %s", g.Step, g.Count, g.Nodes))
		written, total = written+g.Written, total+g.Total
	}
	if total > 0 {
		lines = append(lines, "  "+bar(written, total))
	}
	return lines
}

func bar(part, whole int64) string {
	const width = 24
	filled := int(min(max(part, 0), whole) * width / whole)
	return fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", filled), strings.Repeat(".", width-filled),
		humanize.IBytes(uint64(part)), humanize.IBytes(uint64(whole)))
}
