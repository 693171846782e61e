package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/inventory"
	"github.com/deployer-hpc/deployer/internal/prepare"
	"github.com/deployer-hpc/deployer/internal/server"
	"github.com/deployer-hpc/deployer/internal/site"
)

func newInitCommand(a *app) *cobra.Command {
	var file string
	var start inventory.Start
	cmd := &cobra.Command{
		Use:   "init --interface NAME",
		Short: "Write a site file, and build the boot kit and a first environment",
		Long: `Write a site file for the network of an interface, and build the boot kit and debian-min. It asks for the BMCs' password,
or reads it from standard input. A site file or a password that exists is kept, so it can be run again.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			start.Socket = a.server
			return runInit(cmd.Context(), file, start)
		},
	}
	cmd.Flags().StringVar(&file, "site", defaultSiteFile, "the site `file`")
	cmd.Flags().StringVar(&start.Interface, "interface", "", "this machine's `interface` on the nodes' network")
	cmd.Flags().StringVar(&start.StateDir, "state-dir", "", "the `directory` for the database and the images (default "+site.DefaultStateDir+")")
	return cmd
}

func runInit(ctx context.Context, file string, start inventory.Start) error {
	if !exists(file) {
		text, err := start.SiteFile(ctx)
		if err != nil {
			return fault.Invalid.Wrap(err)
		} else if err := writeNew(file, text); err != nil {
			return err
		}
		fmt.Println("wrote", file)
	}
	s, err := site.Load(file)
	if err != nil {
		return fault.Invalid.Wrap(err)
	}
	if err := askPassword(ctx, filepath.Join(filepath.Dir(file), passwordName)); err != nil {
		return err
	}
	if err := buildKit(ctx, s.KitDir, s.Mirrors, s.Arches(), buildFlags{}); err != nil {
		return err
	}
	if err := buildDefault(ctx, s); err != nil {
		return err
	}
	fmt.Printf("ready; start the service or `deployer serve --site %s`, then run `deployer nodes discover`\n", file)
	return nil
}

func askPassword(ctx context.Context, path string) (err error) {
	if exists(path) {
		return nil
	}
	var password []byte
	if keyboard := int(os.Stdin.Fd()); term.IsTerminal(keyboard) {
		fmt.Fprint(os.Stderr, "the BMCs' password: ")
		echoing, _ := term.GetState(keyboard)
		defer context.AfterFunc(ctx, func() { // the read cannot be interrupted
			_ = term.Restore(keyboard, echoing)
			os.Exit(int(exitFailed))
		})()
		password, err = term.ReadPassword(keyboard)
		fmt.Fprintln(os.Stderr)
	} else {
		password, _ = bufio.NewReader(os.Stdin).ReadSlice('\n')
	}
	if text := strings.TrimRight(string(password), "\r\n"); err == nil && text != "" {
		return cmp.Or(os.WriteFile(path, []byte(text+"\n"), 0o600), shareWithService(path))
	}
	return cmp.Or(err, fault.Invalid.Errorf("no password was given; put the BMCs' in %s, and run this again", path))
}

// shareWithService lets the packages' account read a file, if there is one.
func shareWithService(path string) error {
	account, err := user.Lookup("deployer")
	if err != nil || os.Geteuid() != 0 {
		return nil
	}
	uid, _ := strconv.Atoi(account.Uid)
	return os.Chown(path, uid, -1)
}

// buildDefault runs a server for just that long.
func buildDefault(ctx context.Context, s *site.Site) error {
	srv, err := server.Open(serverOptions(s, slog.LevelWarn))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var g errgroup.Group
	g.Go(func() error { return srv.Serve(ctx) })
	err = buildFlags{}.run(func(o build.Options) error {
		source, err := prepare.Find(ctx, client.New(s.Socket), "debian-min")
		if err == nil {
			_, err = prepare.Preparer{Server: client.New(s.Socket), Build: o}.Prepare(ctx, source, nil)
		}
		return err
	})
	stop()
	return errors.Join(err, g.Wait())
}
