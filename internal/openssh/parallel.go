package openssh

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os/exec"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Outcome is how a command went for one node.
type Outcome struct {
	Node   string `json:"node"`
	Status int    `json:"status"`
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

// DefaultFanout is how many nodes are worked on at a time.
const DefaultFanout = 64

// Parallel runs a command for each of many nodes.
type Parallel struct {
	Fanout int
	// Stdout and Stderr get whole lines, each behind its node's name. If nil, the Outcomes get the output.
	Stdout, Stderr io.Writer
}

// Run returns the outcomes in the order of nodes. Its error is that of a command that could not start.
func (p Parallel) Run(nodes []string, command func(node string) *exec.Cmd) ([]Outcome, error) {
	var (
		g        errgroup.Group
		mu       sync.Mutex
		outcomes = make([]Outcome, len(nodes))
	)
	g.SetLimit(cmp.Or(max(p.Fanout, 0), DefaultFanout))
	for i, node := range nodes {
		g.Go(func() error {
			stdout := &labelled{mu: &mu, to: p.Stdout, label: node + ": "}
			stderr := &labelled{mu: &mu, to: p.Stderr, label: node + ": "}
			cmd := command(node)
			cmd.Stdout, cmd.Stderr = stdout, stderr
			err := cmd.Run()
			outcomes[i] = Outcome{node, cmd.ProcessState.ExitCode(), stdout.finish(), stderr.finish()}
			if _, ran := errors.AsType[*exec.ExitError](err); ran {
				return nil
			}
			return err
		})
	}
	err := g.Wait()
	return outcomes, err
}

// maxLine is where a line is broken, so that output without newlines is not all kept in memory.
const maxLine = 1 << 20

type labelled struct {
	mu      *sync.Mutex
	to      io.Writer
	label   string
	pending []byte
}

func (l *labelled) Write(p []byte) (int, error) {
	l.pending = append(l.pending, p...)
	if l.to == nil {
		return len(p), nil
	}
	if last := bytes.LastIndexByte(p, '\n'); last >= 0 {
		return len(p), l.flush(len(l.pending) - len(p) + last + 1)
	} else if len(l.pending) > maxLine {
		return len(p), l.flush(len(l.pending))
	}
	return len(p), nil
}

func (l *labelled) flush(n int) error {
	var out []byte
	for line := range bytes.Lines(l.pending[:n]) {
		out = append(append(append(out, l.label...), bytes.TrimSuffix(line, []byte("\n"))...), '\n')
	}
	l.pending = append(l.pending[:0], l.pending[n:]...)
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.to.Write(out)
	return err
}

// finish returns the output that was kept, if it is not being printed.
func (l *labelled) finish() string {
	if l.to != nil {
		_ = l.flush(len(l.pending))
	}
	return string(l.pending)
}
