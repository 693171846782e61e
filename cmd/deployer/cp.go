package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/openssh"
)

func newCopyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp SOURCE... DESTINATION",
		Short: "Copy files to or from nodes",
		Long: `Copy files and directories to or from nodes, whose side is written NODES:PATH.
Copies from several nodes go to a directory for each, under the destination.

` + exitHelp,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			sources, destination := args[:len(args)-1], args[len(args)-1]
			set, path := splitRemote(destination)
			if set == "" {
				return copyFrom(cmd.Context(), a, sources, destination)
			}
			return copyTo(cmd.Context(), a, sources, set, path)
		},
	}
	cmd.Flags().BoolP("recursive", "r", true, "directories are always copied whole")
	return cmd
}

// splitRemote reads NODES:PATH as scp does: a colon after a slash is part of a local name.
func splitRemote(arg string) (set, path string) {
	steps := strings.LastIndexByte(arg[:max(strings.IndexByte(arg, ':'), 0)], ']') + 1 // as in node-[1-9/2]
	if set, path, ok := strings.Cut(arg, ":"); ok && !strings.Contains(set[steps:], "/") {
		return strings.TrimPrefix(set, "root@"), path
	}
	return "", arg
}

func copyTo(ctx context.Context, a *app, sources []string, set, path string) error {
	for _, source := range sources {
		if remote, _ := splitRemote(source); remote != "" {
			return fault.Invalid.Errorf("%s and the destination are both on nodes; one side must be local", source)
		}
	}
	if err := checkLocal(sources); err != nil {
		return err
	}
	nodes, setup, err := a.reachable(ctx, set)
	if err != nil {
		return err
	}
	return runParallel(a, nodes, openssh.DefaultFanout, func(node string) *exec.Cmd { return setup.CopyTo(ctx, node, sources, path) })
}

func copyFrom(ctx context.Context, a *app, sources []string, destination string) error {
	set, _ := splitRemote(sources[0])
	var paths []string
	for _, source := range sources {
		from, path := splitRemote(source)
		if from == "" || from != set {
			return fault.Invalid.Errorf("write either the destination, or every source with the same nodes, as NODES:PATH")
		}
		paths = append(paths, path)
	}
	nodes, setup, err := a.reachable(ctx, set)
	if err != nil {
		return err
	}
	target := func(node string) string { return destination }
	if len(nodes) > 1 {
		target = func(node string) string { return filepath.Join(destination, node) }
		for _, node := range nodes {
			if err := os.MkdirAll(target(node), 0o777); err != nil {
				return err
			}
		}
	}
	return runParallel(a, nodes, openssh.DefaultFanout, func(node string) *exec.Cmd { return setup.CopyFrom(ctx, node, paths, target(node)) })
}

func checkLocal(paths []string) error {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return fault.Invalid.Wrap(err)
		}
	}
	return nil
}
