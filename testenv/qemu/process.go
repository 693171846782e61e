package qemu

import "os/exec"

// process is a child that is being waited for.
type process struct {
	cmd  *exec.Cmd
	done chan struct{} // closed once cmd.ProcessState is set
}

// watch takes over a started command.
func watch(cmd *exec.Cmd) *process {
	p := &process{cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(p.done)
	}()
	return p
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// kill returns once the process is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails if it has exited
	<-p.done
}
