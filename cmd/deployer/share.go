package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
)

// versionCommand returns a command that changes one version, and says how it then stands.
func versionCommand(a *app, name, short string, change func(ctx context.Context, ref string) (api.Version, error)) *cobra.Command {
	return &cobra.Command{Use: name + " VERSION", Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		v, err := change(cmd.Context(), args[0])
		if err == nil {
			report(a, v, func() { fmt.Printf("%s: %s\n", v.Ref, describeAccess(v)) })
		}
		return err
	}}
}

func describeAccess(v api.Version) string {
	others := slices.Clone(v.Access.Users)
	for _, g := range v.Access.Groups {
		others = append(others, "group "+g.Name)
	}
	text := "private"
	if v.Owner == "" {
		text = "public"
	} else if len(others) > 0 {
		text = "shared with " + strings.Join(others, ", ")
	}
	if v.Access.Pinned {
		text += "; pinned"
	}
	return text
}

func allowSecretsFlag(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-secrets", false, "go on although your version seems to hold keys, tokens or passwords")
}

func newEnvShareCommand(a *app, name, short string, revoke bool) *cobra.Command {
	r := api.ShareRequest{Revoke: revoke}
	cmd := versionCommand(a, name, short, func(ctx context.Context, ref string) (api.Version, error) {
		r.Ref = ref
		return a.client().Share(ctx, r)
	})
	cmd.Flags().StringSliceVar(&r.Users, "user", nil, "`users`, with commas between them")
	cmd.Flags().StringSliceVar(&r.Groups, "group", nil, "`groups` of the server's machine")
	if revoke {
		cmd.MarkFlagsOneRequired("user", "group")
	} else {
		allowSecretsFlag(cmd, &r.AllowSecrets)
		cmd.MarkFlagsOneRequired("user", "group", "allow-secrets")
	}
	return cmd
}

func newEnvPublishCommand(a *app) *cobra.Command {
	var r api.PublishRequest
	cmd := versionCommand(a, "publish", "Give the site a copy of a version, for everyone (admins)", func(ctx context.Context, ref string) (api.Version, error) {
		r.Ref, r.Name = ref, strings.ToLower(r.Name)
		return a.client().Publish(ctx, r)
	})
	cmd.Flags().StringVar(&r.Name, "name", "", "its `name` at the site, if not the same")
	allowSecretsFlag(cmd, &r.AllowSecrets)
	return cmd
}

func newEnvPinCommand(a *app, name, short string, pinned bool) *cobra.Command {
	return versionCommand(a, name, short, func(ctx context.Context, ref string) (api.Version, error) {
		return a.client().Pin(ctx, api.PinRequest{Ref: ref, Pinned: pinned})
	})
}

func newEnvRemoveCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "remove VERSION...",
		Short: "Remove versions, and free what only they use",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := versionsMeant(cmd.Context(), a, args, all)
			for _, ref := range refs {
				done, failure := a.client().Remove(cmd.Context(), ref)
				if err = cmp.Or(err, failure); failure == nil {
					reportLine(a, done, fmt.Sprintf("removed %s, which freed %s", done.Removed, humanize.IBytes(uint64(done.Freed))))
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "take a name for all its versions")
	return cmd
}

// versionsMeant does not guess which of several versions is to go.
func versionsMeant(ctx context.Context, a *app, args []string, all bool) (refs []string, _ error) {
	versions, err := a.client().Versions(ctx)
	if err != nil {
		return nil, err
	}
	for _, arg := range args {
		v, err := a.client().Version(ctx, arg)
		if err != nil {
			return nil, err
		}
		var matches []string
		for _, other := range versions {
			byDigest := strings.EqualFold(arg, v.Digest)
			if other.Ref == v.Ref || other.Owner == v.Owner && !strings.Contains(arg, "@") && (byDigest && other.Digest == v.Digest || !byDigest && other.Name == v.Name) {
				matches = append(matches, other.Ref)
			}
		}
		if len(matches) > 1 && !all {
			return nil, fault.Invalid.Errorf("%s could mean %s; name one, or add --all", arg, strings.Join(matches, ", "))
		}
		refs = append(refs, matches...)
	}
	slices.Sort(refs)
	return slices.Compact(refs), nil
}
