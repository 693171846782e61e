package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/rescue"
)

// Rescue gives some keys a shell of BusyBox's. It touches no disk.
func (machine) Rescue(keys []string) (hostKey string, err error) {
	for _, dir := range []string{"/usr/bin", "/usr/sbin", "/dev/pts", "/mnt"} {
		err = errors.Join(err, os.MkdirAll(dir, 0o755))
	}
	if err := errors.Join(err, unix.Mount("devpts", "/dev/pts", "devpts", 0, "")); err != nil {
		return "", err
	}
	if out, err := exec.Command("/"+initrd.BusyBox, "--install", "-s").CombinedOutput(); err != nil {
		return "", fmt.Errorf("busybox: %w: %s", err, out)
	}
	listener, err := net.Listen("tcp", ":22")
	if err != nil {
		return "", err
	}
	return rescue.Start(listener, "/bin/sh", keys)
}
