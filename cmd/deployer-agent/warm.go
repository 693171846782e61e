package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/deployer-hpc/deployer/internal/system"
)

// loadKit runs in a deployed system. It loads the boot kit that lies beside it,
// with the command line on standard input, and leaves a process to start that.
func loadKit() error {
	cmdline, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var files [2]*os.File
	for i, name := range []string{"kernel", "initrd"} {
		if files[i], err = os.Open(filepath.Join(system.KitDir, name)); err != nil {
			return err
		}
	}
	if err := (machine{}).Load(files[0], files[1], strings.Fields(string(cmdline))); err != nil {
		return err
	}
	start := exec.Command("/proc/self/exe", "start")
	start.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return start.Start()
}

// startKit first lets sshd tell the server that loadKit worked.
func startKit() error {
	time.Sleep(200 * time.Millisecond)
	return machine{}.Start()
}
