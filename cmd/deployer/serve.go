package main

import (
	"log/slog"
	"os"
	runtimedebug "runtime/debug"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/server"
	"github.com/deployer-hpc/deployer/internal/site"
)

const defaultSiteFile = "/etc/deployer/site.hcl"

func newServeCommand(a *app) *cobra.Command {
	var file string
	var debug bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long:  "Run the server: DHCP, TFTP and HTTP for the nodes of the site file, and the API and the dashboard for users.\nWith --json, each line of its log is JSON.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := site.Load(file)
			if err != nil {
				return fault.Invalid.Wrap(err)
			}
			if err := bootkit.Check(s.KitDir, s.Arches()...); err != nil {
				return err
			}
			level := slog.LevelInfo
			if debug {
				level = slog.LevelDebug
			}
			// Most of the memory is connections, which stay. Go's default would double that.
			if os.Getenv("GOGC") == "" {
				runtimedebug.SetGCPercent(50)
			}
			options := serverOptions(s, level)
			if a.json {
				options.Log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
			}
			srv, err := server.Open(options)
			if err != nil {
				return err
			}
			return srv.Serve(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&file, "site", defaultSiteFile, "the site `file`")
	cmd.Flags().BoolVar(&debug, "debug", false, "log more")
	return cmd
}

func serverOptions(s *site.Site, level slog.Level) server.Options {
	return server.Options{Site: s, Converter: []string{"/proc/self/exe", "convert"}, Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))}
}

// newConvertCommand is the unprivileged process in which the server converts an upload.
func newConvertCommand() *cobra.Command {
	return &cobra.Command{Use: "convert", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return images.Convert() }}
}
