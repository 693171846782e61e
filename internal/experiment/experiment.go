// Package experiment is the work of `deployer run` on nodes that are ready: it
// starts a command, follows it while there is time, and fetches the results.
package experiment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/internal/openssh"
)

// The command runs apart from any SSH session, so that it outlives a lost connection or a restart of the server.
const (
	logFile    = "/root/deployer-run.log"
	pidFile    = "/run/deployer-run.pid"
	statusFile = "/run/deployer-run.status"
)

// ErrOutOfTime means that the command was stopped so that its results could be fetched.
var ErrOutOfTime = errors.New("the command was stopped, to leave time for collecting before the reservation ends")

// Experiment is a command on the ready nodes of a reservation.
type Experiment struct {
	Server      *client.Client
	SSH         *openssh.Setup
	Reservation int64
	Nodes       []string // the command runs on the first
	// Margin is how long before the reservation's end the command is stopped.
	Margin time.Duration
}

func (e Experiment) ssh(ctx context.Context, node, command string) *exec.Cmd {
	return e.SSH.Command(ctx, "ssh", node, "-T", "--", node, command)
}

func (e Experiment) output(ctx context.Context, node, command string) (string, error) {
	out, err := e.ssh(ctx, node, command).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", node, err, strings.TrimSpace(string(exit.Stderr)))
	}
	return string(out), err
}

// Send copies local files to root's home on every node.
func (e Experiment) Send(ctx context.Context, files []string) error {
	if len(files) == 0 {
		return nil
	}
	return e.onAll(func(node string) *exec.Cmd { return e.SSH.CopyTo(ctx, node, files, "") })
}

func (e Experiment) onAll(command func(node string) *exec.Cmd) error {
	outcomes, err := openssh.Parallel{}.Run(e.Nodes, command)
	for _, o := range outcomes {
		if o.Status != 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s", o.Node, strings.TrimSpace(o.Stderr)))
		}
	}
	return err
}

// Run starts a shell command, copies its output to out, and returns its exit status.
// If ctx ends or time runs out, the command is stopped.
func (e Experiment) Run(ctx context.Context, command string, out io.Writer) (status int, err error) {
	node := e.Nodes[0]
	job := fmt.Sprintf("bash -c %s; echo $? >%s", shellescape.Quote(command), statusFile)
	start := fmt.Sprintf(": >%[1]s; setsid sh -c %[2]s >>%[1]s 2>&1 </dev/null & echo $! >%[3]s", logFile, shellescape.Quote(job), pidFile)
	if _, err := e.output(ctx, node, start); err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go e.watchTime(ctx, stop)

	shown := &counter{Writer: out}
	for ctx.Err() == nil {
		follow := e.ssh(ctx, node, fmt.Sprintf("tail -c +%d -f -s 0.2 --pid $(cat %s) %s", shown.n+1, pidFile, logFile))
		follow.Stdout = shown
		if follow.Run() == nil {
			if text, err := e.output(ctx, node, "cat "+statusFile+" || echo -1"); err == nil {
				return strconv.Atoi(strings.TrimSpace(text))
			}
		} else if follow.ProcessState.ExitCode() == 1 && ctx.Err() == nil {
			return 0, fmt.Errorf("%s has lost track of the command; it may have rebooted", node)
		}
		time.Sleep(time.Second)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	_, _ = e.output(last, node, fmt.Sprintf("kill -TERM -- -$(cat %s); sleep 2", pidFile)) // the results are fetched in any case
	return 0, context.Cause(ctx)
}

// watchTime follows the reservation's end, which an extension moves.
func (e Experiment) watchTime(ctx context.Context, stop context.CancelCauseFunc) {
	for end := time.Now().Add(e.Margin + time.Hour); ; {
		if r, err := e.Server.Reservation(ctx, e.Reservation, false); err == nil {
			end = r.End
		}
		left := time.Until(end) - e.Margin
		if left <= 0 {
			stop(ErrOutOfTime)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(left, 10*time.Second)):
		}
	}
}

type counter struct {
	io.Writer
	n int
}

func (c *counter) Write(p []byte) (int, error) {
	c.n += len(p)
	_, _ = c.Writer.Write(p) // a closed pipe should not end the experiment
	return len(p), nil
}

// Collect copies paths from each node that has them to dir/NODE, with the
// command's log. It fails if anything was not copied, or no node has one of the paths.
func (e Experiment) Collect(ctx context.Context, paths []string, dir string) error {
	paths = append(slices.Clone(paths), logFile)
	quoted := make([]string, len(paths))
	for i, p := range paths {
		paths[i] = path.Clean(strings.TrimPrefix(p, "~/"))
		quoted[i] = shellescape.Quote(paths[i])
	}
	listings, err := openssh.Parallel{}.Run(e.Nodes, func(node string) *exec.Cmd {
		return e.ssh(ctx, node, "ls -d -- "+strings.Join(quoted, " ")+" 2>/dev/null; true")
	})
	found, anywhere := map[string][]string{}, map[string]bool{}
	e.Nodes = nil
	for _, l := range listings {
		if l.Status != 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s", l.Node, strings.TrimSpace(l.Stderr)))
		}
		// Only what was asked for: the listing is the node's word.
		for _, p := range paths {
			if slices.Contains(strings.Split(l.Stdout, "\n"), p) {
				found[l.Node], anywhere[p] = append(found[l.Node], p), true
			}
		}
		if len(found[l.Node]) > 0 {
			e.Nodes = append(e.Nodes, l.Node)
			err = errors.Join(err, os.MkdirAll(filepath.Join(dir, l.Node), 0o777))
		}
	}
	for _, p := range paths[:len(paths)-1] {
		if !anywhere[p] {
			err = errors.Join(err, fmt.Errorf("no node has %s", p))
		}
	}
	return errors.Join(err, e.onAll(func(node string) *exec.Cmd { return e.SSH.CopyFrom(ctx, node, found[node], filepath.Join(dir, node)) }))
}

// CheckPaths refuses two paths that would land on one name when they are collected.
func CheckPaths(paths []string) error {
	seen := map[string]string{}
	for _, p := range paths {
		if other, clash := seen[path.Base(p)]; clash {
			return fmt.Errorf("%s and %s would both be collected as %s; collect a directory above them", other, p, path.Base(p))
		}
		seen[path.Base(p)] = p
	}
	return nil
}
