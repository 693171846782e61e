package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/testenv/qemu"
)

const defaultLabDir = "/var/lib/deployer-lab"

type labOptions struct {
	dir   string
	nodes uint8
}

func newLabCommand(a *app) *cobra.Command {
	var o labOptions
	up := &cobra.Command{
		Use:   "up",
		Short: "Start virtual nodes and a server for them",
		Long: `Start QEMU nodes, half BIOS and half UEFI, each with a BMC, a blank disk and its power off,
and an ordinary server for them, all on a private network. It needs root.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runLabUp(cmd.Context(), a, o) },
	}
	up.Flags().Uint8Var(&o.nodes, "nodes", 4, "the number of nodes, which take 1 GiB of memory each")
	down := &cobra.Command{
		Use:   "down",
		Short: "Stop the lab and delete its nodes' disks",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			lab, err := qemu.Open(o.dir)
			if errors.Is(err, qemu.ErrNoLab) {
				return nil
			} else if err != nil {
				return err
			}
			return lab.Down()
		},
	}
	helper := &cobra.Command{
		Use: "helper", Hidden: true, DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error { return qemu.Helper(args) },
	}
	cmd := group("lab", "Try deployer on virtual nodes", up, down, helper)
	cmd.PersistentFlags().StringVar(&o.dir, "dir", defaultLabDir, "the lab's `directory`")
	return cmd
}

func runLabUp(ctx context.Context, a *app, o labOptions) error {
	if os.Geteuid() != 0 {
		return fault.Forbidden.Errorf("the lab needs root for its network; run this with sudo")
	}
	if o.nodes == 0 {
		return fault.Invalid.Errorf("a lab needs at least one node")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cache, err := cacheDir()
	if err != nil {
		return err
	}
	config := qemu.Config{Dir: o.dir, Deployer: self, KitDir: filepath.Join(cache, "lab-kit"), Nodes: qemu.DefaultNodes(int(o.nodes)), Detach: true, ServerOnly: true}
	config.ExtraSite = `timeouts { kexec = "15m" }` // emulated nodes that share a core can take five minutes to boot
	if user := os.Getenv("SUDO_USER"); user != "" {
		config.Admins = []string{user}
	}
	if err := buildKit(ctx, config.KitDir, mirror.Set{}, nil, buildFlags{}); err != nil {
		return err
	}
	lab, err := qemu.Up(ctx, config)
	if err != nil {
		return err
	}
	var names []string
	for _, n := range lab.Nodes() {
		names = append(names, n.Name)
	}
	up := struct {
		Nodes  string `json:"nodes"`
		Server string `json:"server"`
	}{nodeset.Fold(names), lab.Socket()}
	report(a, up, func() {
		fmt.Printf("the lab is up, with %s powered off; consoles and logs are in %s\n", up.Nodes, o.dir)
		if a.address() != up.Server {
			fmt.Printf("to use it: export DEPLOYER_SERVER=%s\n", up.Server)
		}
	})
	return nil
}
