package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
)

func newWebCommand(a *app) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "web",
		Short: "Print a link that logs a browser in to the dashboard, once",
		Long: `Print a link that logs a browser in to the dashboard, once. Unless the site has a web address,
the link is to this machine, and this command passes the page on until you stop it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			link, err := a.client().WebLink(cmd.Context())
			if err != nil {
				return err
			}
			show := func() { report(a, link, func() { fmt.Println(link.URL) }) }
			if link.URL != "" && !cmd.Flags().Changed("port") {
				show()
				return nil
			}
			listener, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				return err
			}
			link.URL = api.WebURL("http://"+listener.Addr().String(), link.Code)
			show()
			fmt.Fprintf(os.Stderr, "The page works until Ctrl-C. From another machine, first: ssh -L %d:%s HOST\n", listener.Addr().(*net.TCPAddr).Port, listener.Addr())
			relay := &http.Server{Handler: a.client().WebRelay(), ReadHeaderTimeout: 30 * time.Second}
			defer context.AfterFunc(cmd.Context(), func() { _ = relay.Close() })()
			if err := relay.Serve(listener); cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the `port` on this machine (default: any)")
	return cmd
}
