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
	// BusyBox's mount tries only the file systems that are loaded.
	for _, argv := range [][]string{{"/" + initrd.BusyBox, "--install", "-s"}, {modprobe, "ext4"}} {
		if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w: %s", argv[0], err, out)
		}
	}
	listener, err := net.Listen("tcp", ":22")
	if err != nil {
		return "", err
	}
	return rescue.Start(listener, "/bin/sh", keys)
}
