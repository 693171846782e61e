package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/deployer-hpc/deployer/internal/usertext"
)

// ask returns a line of standard input, or nothing if ctx ends first.
func ask(ctx context.Context, question string) string {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprint(os.Stderr, question)
	}
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadBytes('\n')
		answer <- strings.TrimSpace(usertext.Decode(line))
	}()
	select {
	case line := <-answer:
		return line
	case <-ctx.Done():
		return ""
	}
}
