package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/internal/site"
)

// app holds what all commands share.
type app struct {
	server  string
	json    bool
	started bool // the command line was understood
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "deployer",
		Short:         "Put environments on the nodes of a cluster",
		Long:          "Put environments on the nodes of a cluster, and hand over root.\n\n" + exitHelp,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmd.ValidateFlagGroups() // cobra would only check these after this function
			if err == nil {
				err = cmd.ValidateRequiredFlags()
			}
			a.started = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.server, "server", os.Getenv("DEPLOYER_SERVER"), "the server's `socket` or URL (or set DEPLOYER_SERVER)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "report as JSON")
	for _, g := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Reserving:", []*cobra.Command{newReserveCommand(a), newReservationsCommand(a), newExtendCommand(a), newReleaseCommand(a), newRunCommand(a)}},
		{"Deploying:", []*cobra.Command{newDeployCommand(a), newStatusCommand(a), newWaitCommand(a), newLogsCommand(a), newCancelCommand(a), newStatsCommand(a), newEnvCommand(a)}},
		{"Reproducing:", []*cobra.Command{newSnapshotCommand(a), newVerifyCommand(a), newRecordCommand(a), newStoreCommand(a)}},
		{"Using nodes:", []*cobra.Command{newNodesCommand(a), newSSHCommand(a), newExecCommand(a), newCopyCommand(a), newSSHConfigCommand(a), newPowerCommand(a), newRebootCommand(a), newConsoleCommand(a), newWebCommand(a), newNodesetCommand(a), newProxyCommand(a)}},
		{"Accounts:", []*cobra.Command{newTokenCommand(a), newLoginCommand(a), newAuditCommand(a), newUsageCommand(a)}},
		{"Running a site:", []*cobra.Command{newInitCommand(a), newServeCommand(a), newReloadCommand(a), newBackupCommand(a), newRestoreCommand(a), newDoctorCommand(a), newConvertCommand(), newHookCommand(a), newKitCommand(), newLabCommand(a), newVersionCommand(a), newManCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title})
		for _, cmd := range g.commands {
			cmd.GroupID = g.title
			root.AddCommand(cmd)
		}
	}
	addExamples(root)
	a.addCompletion(root)
	return root
}

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return fault.Invalid.Errorf("%s needs a subcommand\n\n%s", use, cmd.UsageString())
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// address is the server to talk to: this machine's, else the lab's, else the one that the user logged in to.
func (a *app) address() string {
	switch lab := filepath.Join(defaultLabDir, "deployer.sock"); {
	case a.server != "":
		return a.server
	case exists(filepath.Dir(site.DefaultSocket)):
		return site.DefaultSocket
	case exists(lab):
		return lab
	}
	if login, _ := client.SavedLogin(); login != nil {
		return login.URL()
	}
	return site.DefaultSocket
}

func (a *app) client() *client.Client { return client.Connect(a.address()) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
