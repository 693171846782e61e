package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/deployer-hpc/deployer/testenv/netns"
)

// Up starts a lab and returns when its server accepts requests. If it fails,
// or ctx ends before then, nothing is left running. It needs root.
func Up(ctx context.Context, cfg Config) (*Lab, error) {
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	if err := checkHost(cfg); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cfg.Dir, 0o755); err != nil {
		return nil, err
	}
	l := &Lab{cfg: cfg, dir: dir(cfg.Dir)}
	err = l.dir.exclusively(func() error {
		if err := l.dir.claim(); err != nil {
			return err
		}
		if err := l.start(ctx); err != nil {
			return errors.Join(err, l.dir.clean())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func checkHost(cfg Config) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, for its namespaces and tap devices; use sudo")
	}
	for _, need := range []struct{ program, pkg string }{{qemuProgram, "qemu-system-x86"}, {bmcProgram, "openipmi"}} {
		if _, err := exec.LookPath(need.program); err != nil {
			return fmt.Errorf("the lab needs %s; install the package %s", need.program, need.pkg)
		}
	}
	if _, err := exec.LookPath(cfg.Deployer); err != nil {
		return fmt.Errorf("the lab needs the deployer binary: %w", err)
	}
	return nil
}

// start returns with the supervisor either ready or gone.
func (l *Lab) start(ctx context.Context) error {
	if err := l.dir.populate(l.cfg); err != nil {
		return err
	}
	log, err := openLog(l.dir.labLog())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(l.cfg.Deployer, helperArgs(helperSupervise, string(l.dir))...)
	cmd.Dir, cmd.Stderr = string(l.dir), log
	// In a session of its own, it leaves Ctrl-C to the caller.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: netns.Cloneflags, Setsid: true}
	// The supervisor exits when this pipe closes, unless a byte came first.
	// Pdeathsig would not do: it fires when the calling thread ends.
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	ready, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the lab's supervisor in new namespaces: %w", err)
	}
	supervisor := watch(cmd) // also keeps lifeline from the garbage collector

	stop := context.AfterFunc(ctx, supervisor.kill)
	_, err = io.ReadFull(ready, make([]byte, 1))
	switch {
	case !stop():
		err = fmt.Errorf("starting the lab: %w", context.Cause(ctx))
	case err != nil:
		err = withLog(errors.New("the lab's supervisor exited"), l.dir.labLog())
	default:
		err = l.StartServer(ctx)
	}
	if err == nil && l.cfg.Detach {
		_, err = lifeline.Write([]byte{'\n'})
	}
	if err != nil {
		supervisor.kill()
	}
	return err
}
