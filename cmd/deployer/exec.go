package main

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/internal/openssh"
)

func newExecCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	var fanout int
	cmd := &cobra.Command{
		Use:   "exec [-n NODES] -- COMMAND",
		Short: "Run a command on many nodes at once",
		Long: `Run a command as root on many nodes at once. As with ssh, its words are joined
and given to the node's shell. Each line of output starts with its node's name.

` + exitHelp,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := nodes.orReserved(cmd.Context(), a)
			if err != nil {
				return err
			}
			names, setup, err := a.reachable(cmd.Context(), set)
			if err != nil {
				return err
			}
			return runParallel(a, names, fanout, func(node string) *exec.Cmd {
				return setup.Command(cmd.Context(), "ssh", node, append([]string{"-T", "--", node}, args...)...)
			})
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().IntVar(&fanout, "fanout", openssh.DefaultFanout, "work on `N` nodes at a time")
	nodes.addOrReservation(cmd)
	return cmd
}

func runParallel(a *app, nodes []string, fanout int, command func(node string) *exec.Cmd) error {
	p := openssh.Parallel{Fanout: fanout}
	if !a.json {
		p.Stdout, p.Stderr = os.Stdout, os.Stderr
	}
	outcomes, err := p.Run(nodes, command)
	if err != nil {
		return err
	}
	var failures grouped
	failed := 0
	for _, o := range outcomes {
		if o.Status != 0 {
			failures.add(o.Node, fmt.Sprint("exit status ", o.Status))
			failed++
		}
	}
	report(a, outcomes, func() { failures.print(os.Stderr) })
	return statusFor(failed, len(nodes))
}
