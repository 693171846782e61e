package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
)

func newTokenCommand(a *app) *cobra.Command {
	var length time.Duration
	create := &cobra.Command{
		Use:   "create [USER]",
		Short: "Print a new token, for `deployer login` on another machine",
		Long:  "Print a new token, for `deployer login` on another machine. Only admins can make one for another user.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var request api.TokenRequest
			if len(args) == 1 {
				request.User = args[0]
			}
			if length > 0 {
				request.Length = new(api.LengthOf(length))
			}
			t, err := a.client().CreateToken(cmd.Context(), request)
			if err == nil {
				report(a, t, func() { fmt.Println(t.Login) })
			}
			return err
		},
	}
	durationFlag(create, &length, "for", "the `time` for which it is valid (default: until it is revoked)")
	list := &cobra.Command{
		Use:   "list",
		Short: "List the tokens that are valid",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			tokens, err := a.client().Tokens(cmd.Context())
			if err == nil {
				report(a, tokens, func() {
					table("ID USER CREATED EXPIRES", tokens, func(t api.Token) []string {
						return []string{fmt.Sprint(t.ID), t.User, when(t.Created), when(t.Expires)}
					})
				})
			}
			return err
		},
	}
	revoke := &cobra.Command{
		Use:   "revoke ID",
		Short: "End a token",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			t, err := a.client().RevokeToken(cmd.Context(), id)
			if err == nil {
				report(a, t, func() { fmt.Printf("token %d of %s revoked\n", t.ID, t.User) })
			}
			return err
		},
	}
	return group("token", "Let users call the server from other machines", create, list, revoke)
}

func newLoginCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "login",
		Short: "Use a server on another machine",
		Long:  "Read a token from standard input, check it, and keep it for later commands. It names its server.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			login, err := client.ParseLogin(ask(cmd.Context(), "Token: "))
			if err != nil {
				return err
			}
			info, err := login.Client().Info(cmd.Context())
			if err == nil {
				err = login.Save()
			}
			if err == nil {
				report(a, info, func() { fmt.Printf("logged in to %s as %s\n", login.URL(), info.User) })
			}
			return err
		},
	}
}
