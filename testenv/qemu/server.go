package qemu

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const serverStopTimeout = 30 * time.Second

// server is the lab's `deployer serve`.
type server struct {
	cfg Config

	mu   sync.Mutex
	proc *process // nil until first started
}

func (s *server) start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc != nil && s.proc.running() {
		return errors.New("the lab's server is already running")
	}
	d := dir(s.cfg.Dir)
	log, err := openLog(d.serverLog())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(s.cfg.Deployer, "serve", "--site", d.site())
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the lab's server: %w", err)
	}
	s.proc = watch(cmd)
	return nil
}

func (s *server) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc != nil && !s.proc.running() {
		return fmt.Errorf("it ended with %s", s.proc.cmd.ProcessState)
	}
	return nil
}

func (s *server) stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc == nil {
		return nil
	}
	_ = s.proc.cmd.Process.Signal(syscall.SIGTERM) // fails if it has exited
	select {
	case <-s.proc.done:
		return nil
	case <-time.After(serverStopTimeout):
		s.proc.kill()
		return fmt.Errorf("the lab's server ignored SIGTERM for %s, and was killed", serverStopTimeout)
	}
}

func (s *server) kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc != nil {
		s.proc.kill()
	}
}
