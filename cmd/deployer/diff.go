package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/packages"
)

type versionDiff struct {
	Old      string                `json:"old"`
	New      string                `json:"new"`
	Settings []settingDiff         `json:"settings,omitempty"`
	Packages []packages.Difference `json:"packages,omitempty"`
	Files    []images.Difference   `json:"files,omitempty"`
}

type settingDiff struct {
	Name string          `json:"name"`
	Old  json.RawMessage `json:"old,omitempty"`
	New  json.RawMessage `json:"new,omitempty"`
}

func (d settingDiff) String() string {
	return fmt.Sprintf("%s: %s -> %s", d.Name, cmp.Or(string(d.Old), "unset"), cmp.Or(string(d.New), "unset"))
}

func newEnvDiffCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "diff VERSION VERSION",
		Short:   "Show how two versions differ in settings, packages and files",
		Example: "  deployer env diff debian-mpi tuned\n  deployer env diff tuned@1 tuned@2",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			old, err := loadSide(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			now, err := loadSide(cmd.Context(), a, args[1])
			if err != nil {
				return err
			}
			d := versionDiff{old.Ref, now.Ref, diffSettings(old.settings, now.settings), packages.Diff(old.packages, now.packages), images.Diff(old.files, now.files)}
			report(a, d, func() {
				if len(d.Settings)+len(d.Files) == 0 {
					fmt.Printf("%s and %s are the same\n", d.Old, d.New)
				}
				printSection("settings", d.Settings)
				printSection("packages", d.Packages)
				printSection("files", d.Files)
			})
			return nil
		},
	}
}

type side struct {
	api.Version
	settings map[string]json.RawMessage
	packages packages.List
	files    []images.File
}

func loadSide(ctx context.Context, a *app, ref string) (s side, err error) {
	if s.Version, err = a.client().Version(ctx, ref); err != nil {
		return s, err
	}
	if s.packages, err = a.client().Packages(ctx, s.Image); err != nil {
		return s, err
	}
	if s.files, err = a.client().Files(ctx, s.Image); err != nil {
		return s, err
	}
	text, err := json.Marshal(s.Settings)
	if err == nil {
		err = json.Unmarshal(text, &s.settings)
	}
	return s, err
}

func diffSettings(old, now map[string]json.RawMessage) (all []settingDiff) {
	both := maps.Clone(old)
	maps.Copy(both, now)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if !slices.Equal(old[name], now[name]) {
			all = append(all, settingDiff{name, old[name], now[name]})
		}
	}
	return all
}

func printSection[T fmt.Stringer](title string, items []T) {
	var text strings.Builder
	for _, item := range items {
		fmt.Fprintln(&text, " ", item)
	}
	if len(items) > 0 {
		fmt.Printf("%s:\n%s", title, &text)
	}
}
