package main

import (
	"os"
	"strings"

	"github.com/deployer-hpc/deployer/images/capture"
)

// scan answers the server about the working directory, which is the root file system mounted again.
func scan() error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	var mounts []string
	for line := range strings.Lines(string(table)) {
		// Those that hold data have a device or a server as their source.
		if f := strings.Fields(line); strings.Contains(f[0], "/") && f[1] != "/" && !strings.HasPrefix(f[1], "/run/") {
			mounts = append(mounts, f[1])
		}
	}
	return capture.Scan(".", mounts, os.Stdin, os.Stdout)
}
