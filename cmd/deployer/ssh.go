package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/openssh"
)

// reachable is reach for nodes that the caller is about to log in to. ssh would turn a refusal into its own status, 255.
func (a *app) reachable(ctx context.Context, set string) ([]string, *openssh.Setup, error) {
	if err := a.client().CheckRights(ctx, set); err != nil {
		return nil, nil, err
	}
	return a.reach(ctx, set)
}

// reach returns the names of a set's nodes as the site spells them, and the way to log in to them.
func (a *app) reach(ctx context.Context, set string) ([]string, *openssh.Setup, error) {
	nodes, err := a.client().Nodes(ctx, set, "")
	if err != nil {
		return nil, nil, err
	}
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	server := a.address()
	if !strings.Contains(server, "://") {
		if server, err = filepath.Abs(server); err != nil {
			return nil, nil, err
		}
	}
	setup, err := openssh.New([]string{self, "--server", server, "proxy"})
	return names, setup, err
}

func newProxyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "proxy NODE",
		Short:  "Join standard input and output to a node's sshd, as a ProxyCommand",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return openssh.Proxy(cmd.Context(), a.client(), args[0], os.Stdin, os.Stdout)
		},
	}
}

func newSSHCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh NODE [SSH-OPTIONS] [COMMAND]",
		Short: "Log in to a node as root",
		Long:  "Log in to a node as root, or run a command there. The exit status is that of ssh.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			nodes, setup, err := a.reachable(cmd.Context(), strings.TrimPrefix(args[0], "root@"))
			if err != nil {
				return err
			}
			if len(nodes) != 1 {
				return fault.Invalid.Errorf("ssh takes one node; for several, use `deployer exec -n %s -- COMMAND`", args[0])
			}
			ssh := setup.Command(cmd.Context(), "ssh", nodes[0], append(nodes, args[1:]...)...)
			ssh.Stdin, ssh.Stdout, ssh.Stderr = os.Stdin, os.Stdout, os.Stderr
			err = ssh.Run()
			if ended, ok := errors.AsType[*exec.ExitError](err); ok {
				return exit(ended.ExitCode())
			}
			return err
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func newSSHConfigCommand(a *app) *cobra.Command {
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:   "ssh-config",
		Short: "Print an ssh_config for the nodes, for rsync, Ansible or an editor",
		Long:  "Print an ssh_config for the nodes. It stays good across deployments.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := nodes.optional()
			if err != nil {
				return err
			}
			names, setup, err := a.reach(cmd.Context(), set)
			for _, name := range names {
				fmt.Printf("Host %s\n  %s\n", name, strings.Join(setup.Options(name), "\n  "))
			}
			return err
		},
	}
	nodes.add(cmd)
	return cmd
}
