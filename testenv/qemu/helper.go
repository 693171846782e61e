package qemu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// The roles in which the lab runs the deployer binary.
const (
	helperSupervise = "supervise" // DIR
	helperChassis   = "chassis"   // SOCKET NODE get|set ITEM [VALUE]
	helperEnter     = "enter"     // DIR PROGRAM [ARG...]
)

func helperArgs(args ...string) []string {
	return append([]string{"lab", "helper"}, args...)
}

// Helper is the lab's own use of the deployer binary. Call it with the
// arguments of `deployer lab helper`, unparsed.
func Helper(args []string) error {
	switch {
	case len(args) == 2 && args[0] == helperSupervise:
		return supervise(dir(args[1]))
	case len(args) >= 5 && args[0] == helperChassis:
		return chassis(args[1], args[2], args[3:])
	case len(args) >= 3 && args[0] == helperEnter:
		return enter(dir(args[1]), args[2:])
	}
	return fmt.Errorf("lab helper: unknown arguments %q; only the lab itself runs this command", args)
}

// enter replaces this process by argv, in the lab's network namespace.
func enter(d dir, argv []string) error {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	fd, err := d.openSupervisor()
	if fd < 0 {
		return errors.Join(err, fmt.Errorf("no lab is running in %s; `deployer lab up` starts one", d))
	}
	runtime.LockOSThread() // a namespace belongs to a thread
	if err := unix.Setns(fd, unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering the lab's network: %w; this needs root and Linux 5.8", err)
	}
	return fmt.Errorf("running %s: %w", path, unix.Exec(path, argv, os.Environ()))
}
