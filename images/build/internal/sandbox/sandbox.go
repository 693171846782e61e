// Package sandbox runs commands as root of an unpacked tree, without being root.
//
// Run starts this same program again as the supervisor, in new namespaces. The
// supervisor unpacks the tree, starts the program once more to enter it for
// each step, packs the result and removes the files.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const self = "/proc/self/exe"

// The program names under which Helper takes over.
const (
	roleWait      = "deployer-sandbox-wait"
	roleSupervise = "deployer-sandbox"
	roleEnter     = "deployer-sandbox-step"
	roleRemote    = "deployer-sandbox-remote"
)

// The supervisor's files after the standard three.
const (
	controlFD = 3 + iota // a byte once ids are mapped, then a request; its end cancels
	eventsFD
	packedFD
)

// RootDir is the unpacked tree, relative to where an Outside step starts.
const RootDir = "root"

// Step is one command. Its processes and mounts end with it.
type Step struct {
	Title string // for progress and errors
	Argv  []string
	Env   []string
	// Outside runs a program of the host, which finds the tree at RootDir.
	Outside bool
}

// Job is a change to a tree.
type Job struct {
	Tree     io.WriterTo // a canonical tar
	Steps    []Step
	Clamp    time.Time // the latest time for what the steps change
	Progress func(title string)
	Log      io.Writer // may be nil
}

// request asks the supervisor to work in Dir and then remove it. Without steps it only removes.
type request struct {
	Dir   string
	Steps []Step
	Clamp time.Time
}

// event is the supervisor's news: a step that starts or, last, how it all ended.
type event struct {
	Started string
	Done    bool
	Failure string
}

// Helper does the work of a sandbox process and exits, if this process is one.
func Helper() {
	var err error
	switch filepath.Base(os.Args[0]) {
	case roleRemote:
		err = serveRemote()
	case roleWait:
		err = waitForIDs()
	case roleSupervise:
		err = supervise()
	case roleEnter:
		err = enter(os.Args[1:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run writes the canonical tar of the changed tree to packed.
func Run(ctx context.Context, job Job, packed io.Writer) error {
	if os.Args[0] == roleWait {
		return errors.New("this program must call build.Helper at the start of main")
	}
	ids, err := findIDs()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "deployer-build-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a writable directory", err)
	}
	err = launch(ctx, ids, request{dir, job.Steps, job.Clamp}, job, packed)
	if os.RemoveAll(dir) != nil {
		// The supervisor was killed, and only another can remove subordinate ids' files.
		err = errors.Join(err, launch(context.WithoutCancel(ctx), ids, request{Dir: dir}, Job{Log: job.Log}, io.Discard))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// launch runs one supervisor to its end.
func launch(ctx context.Context, ids idMaps, req request, job Job, packed io.Writer) error {
	cmd := &exec.Cmd{
		Path: self, Args: []string{roleWait}, Stderr: job.Log,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
			Setsid:     true, // Ctrl-C must not interrupt the cleaning up
		},
	}
	pipes, err := start(cmd)
	if err != nil {
		return err
	}
	defer pipes.close()
	defer context.AfterFunc(ctx, func() { closeAll(pipes.control, pipes.tree) })()

	if err = ids.apply(cmd.Process.Pid); err == nil {
		err = pipes.converse(req, job, packed)
	}
	pipes.close()
	if waitErr := cmd.Wait(); waitErr != nil && (err == nil || errors.Is(err, errNoReport)) {
		return fmt.Errorf("the build sandbox died: %w", waitErr)
	}
	return err
}
