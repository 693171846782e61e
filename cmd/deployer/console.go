package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func newConsoleCommand(a *app) *cobra.Command {
	var log bool
	cmd := &cobra.Command{
		Use:   "console NODE",
		Short: "Use a node's serial console, or read what it showed",
		Long:  "Use a node's serial console, through its BMC. Ctrl-] leaves.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !log {
				return runConsole(cmd.Context(), a, args[0])
			}
			recorded, err := a.client().ConsoleLog(cmd.Context(), args[0])
			if err == nil {
				printNames(a, recorded.Lines)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&log, "log", false, "print what was recorded during your boots and sessions")
	return cmd
}

func runConsole(ctx context.Context, a *app, node string) error {
	console, err := a.client().Console(ctx, node)
	if err != nil {
		return err
	}
	defer console.Close()
	defer context.AfterFunc(ctx, func() { _ = console.Close() })()
	if keyboard := int(os.Stdin.Fd()); term.IsTerminal(keyboard) {
		fmt.Fprintf(os.Stderr, "on the console of %s; Ctrl-] leaves\n", node)
		before, err := term.MakeRaw(keyboard)
		if err != nil {
			return err
		}
		defer term.Restore(keyboard, before)
	}
	// The end of the input does not end it, so that `deployer console NODE </dev/null` watches.
	go func() {
		const leave = "\x1d"
		for buf := make([]byte, 256); ; {
			n, err := os.Stdin.Read(buf)
			typed, _, leaving := bytes.Cut(buf[:n], []byte(leave))
			if _, _ = console.Write(typed); leaving {
				_ = console.Close()
			}
			if leaving || err != nil {
				return
			}
		}
	}()
	_, _ = io.Copy(os.Stdout, console)
	return nil
}
