package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/system"
)

// loadKit runs in a deployed system. It loads the boot kit that it is part of, and leaves a process
// to start that. Standard input has the ID that the kit must have, a line break, and the command line.
func loadKit() error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	id, cmdline, _ := strings.Cut(string(input), "\n")
	files, err := initrd.Read(os.DirFS(system.KitDir), id)
	if err != nil {
		return err
	}
	kernel, err := os.Open(filepath.Join(system.KitDir, initrd.Kernel))
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("initrd", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	archive := os.NewFile(uintptr(fd), "initrd")
	defer archive.Close()
	if err := files.WriteCPIO(archive); err != nil {
		return err
	}
	if err := (machine{}).Load(kernel, archive, strings.Fields(cmdline)); err != nil {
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
