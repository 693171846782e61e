package reservation

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/state"
)

const scriptTime = 5 * time.Minute

// runScript runs one of the site's programs, if it has one. The nodes are on its standard input, one a line.
func runScript(ctx context.Context, program, event string, r state.Reservation) error {
	if program == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scriptTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, event)
	cmd.Stdin = strings.NewReader(strings.Join(r.Nodes, "\n") + "\n")
	cmd.Env = append(os.Environ(),
		fmt.Sprint("DEPLOYER_RESERVATION=", r.ID), "DEPLOYER_USER="+r.Owner, "DEPLOYER_WITH="+strings.Join(r.With, ","),
		"DEPLOYER_NODES="+nodeset.Fold(r.Nodes), "DEPLOYER_SCHEDULER="+r.Scheduler, "DEPLOYER_JOB="+r.Job)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	if err == nil || cmd.ProcessState != nil && cmd.ProcessState.Success() { // it may leave something running
		return nil
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("not done in %s", scriptTime)
	}
	return fmt.Errorf("the site's on_%s script failed (%w): %s", event, err, deploy.Printable(strings.TrimSpace(string(out[max(len(out)-300, 0):]))))
}
