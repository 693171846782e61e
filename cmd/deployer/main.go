// Command deployer puts environments on the nodes of a cluster. It is both the client and the server.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"strconv"
	"syscall"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build"
)

const (
	exitFailed    exit = 1
	exitUsage     exit = 2
	exitPartial   exit = 3
	exitForbidden exit = 4
)

const exitHelp = `Exit status: 0 all done (or --min-nodes met), 1 failed, 2 usage or invalid file,
3 some nodes failed, 4 not permitted.`

// exit ends the program with a status, when all has been said already.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

func main() {
	build.Helper()
	if os.Getenv("HOME") == "" { // as in a scheduler's hooks, which still need their login
		if u, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
			_ = os.Setenv("HOME", u.HomeDir)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up
	a := &app{}
	err := newRootCommand(a).ExecuteContext(ctx)
	if err == nil {
		return
	}
	status, said := errors.AsType[exit](err)
	if !said {
		fmt.Fprintln(os.Stderr, "deployer:", err)
		status = statusOf(err, a.started)
	}
	os.Exit(int(status))
}

func statusOf(err error, started bool) exit {
	_, invalidFile := errors.AsType[*environments.Error](err)
	switch kind := fault.KindOf(err); {
	case kind == fault.Forbidden:
		return exitForbidden
	case !started, invalidFile, kind == fault.Invalid, kind == fault.NotFound:
		return exitUsage
	}
	return exitFailed
}

// statusFor is the outcome of work on several nodes.
func statusFor(failed, all int) error {
	switch failed {
	case 0:
		return nil
	case all:
		return exitFailed
	}
	return exitPartial
}
