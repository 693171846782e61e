package bootkit

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"slices"

	"github.com/u-root/u-root/pkg/cpio"
)

// readAgent refuses a program that the kernel could not start, which a node would show only as a panic.
func readAgent(path string) ([]byte, error) {
	agent, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the agent: %w", err)
	}
	program, err := elf.NewFile(bytes.NewReader(agent))
	if err != nil || program.Machine != elf.EM_X86_64 ||
		slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("the agent %s is not a static x86-64 program; build it with CGO_ENABLED=0 GOOS=linux GOARCH=amd64", path)
	}
	return agent, nil
}

// agentRecords are the agent, and what it expects to find as PID 1.
func agentRecords(agent []byte) []cpio.Record {
	return []cpio.Record{
		cpio.Directory("dev", 0o755),
		cpio.CharDev("dev/console", 0o600, 5, 1),
		cpio.Directory("mnt", 0o755),
		cpio.Directory("proc", 0o555),
		cpio.Directory("run", 0o755),
		cpio.Directory("sys", 0o555),
		cpio.Directory("tmp", 0o1777),
		cpio.StaticRecord(agent, cpio.Info{Name: "init", Mode: cpio.S_IFREG | 0o755}),
	}
}
