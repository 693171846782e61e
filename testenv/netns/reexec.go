package netns

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// The program runs three times over: outside, as the namespaces' init, and as
// init's child, which does the work. As PID 1 it would have to reap orphans,
// which takes exit statuses away from os/exec.
const (
	// stageVar is stageInit for init. For its descendants it names their PID
	// namespace, so that a stray value cannot pass the host off as one.
	stageVar  = "DEPLOYER_NETNS"
	stageInit = "init"

	lifelineFD = 3
)

// Main runs a package's tests in new namespaces. Call it from TestMain with its *testing.M.
func Main(m interface{ Run() int }) {
	Reexec()
	os.Exit(m.Run())
}

// Reexec starts the program again in new namespaces and returns only there.
// The original process exits with the same status. Call it before anything that
// must happen once. It does nothing when the program is already inside.
func Reexec() {
	status := 1
	here, err := os.Readlink("/proc/self/ns/pid")
	switch stage := os.Getenv(stageVar); {
	case err != nil:
	case stage == here:
		return
	case stage == stageInit && os.Getpid() == 1:
		status, err = runInit(here)
	default:
		status, err = runOutside()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: entering private namespaces: %v\n", os.Args[0], err)
		status = 1
	}
	os.Exit(status)
}

func runOutside() (int, error) {
	// Pdeathsig fires when the thread that started the child ends, not the process.
	runtime.LockOSThread()
	// It also misses a parent that died before the child set it. Go checks for
	// that with getppid, which says 0 in a new PID namespace, so init watches a pipe too.
	lifeline, held, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer func() { _ = held.Close() }()
	cmd, err := again(stageInit)
	if err != nil {
		return 0, err
	}
	cmd.ExtraFiles = []*os.File{lifeline}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: Cloneflags, Pdeathsig: syscall.SIGKILL}
	status, err := run(cmd)
	if errors.Is(err, syscall.EPERM) {
		err = fmt.Errorf("%w; this needs root (for tests: go test -exec sudo)", err)
	}
	return status, err
}

func runInit(namespace string) (int, error) {
	syscall.CloseOnExec(lifelineFD)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		os.Exit(1)
	}()
	if err := Prepare(); err != nil {
		return 0, err
	}
	cmd, err := again(namespace)
	if err != nil {
		return 0, err
	}
	return run(cmd)
}

// again returns a command that repeats this one.
func again(stage string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), stageVar+"="+stage),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}, nil
}

// run starts cmd, passes signals on to it and reaps children until it has
// exited. It returns the status that a shell would show.
func run(cmd *exec.Cmd) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // it may have exited
		}
	}()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 0, err
		case pid != cmd.Process.Pid:
		case status.Signaled():
			return 128 + int(status.Signal()), nil
		default:
			return status.ExitStatus(), nil
		}
	}
}
