package bootkit

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"slices"
)

// readAgent refuses a program that the kernel could not start, which a node would show only as a panic.
func readAgent(path string, p platform) ([]byte, error) {
	agent, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the agent: %w", err)
	}
	program, err := elf.NewFile(bytes.NewReader(agent))
	if err != nil || program.Machine != p.program ||
		slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("the agent %s is not a static %s program; build it with CGO_ENABLED=0 GOOS=linux GOARCH=%s", path, p.arch, p.arch.OCI())
	}
	return agent, nil
}
