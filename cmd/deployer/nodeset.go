package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

func newNodesetCommand(a *app) *cobra.Command {
	sub := func(name, short string, show func(set string) error) *cobra.Command {
		var nodes nodeFlags
		cmd := &cobra.Command{
			Use:   name + " SET...",
			Short: short,
			Long:  short + ". Without a set or a file, it reads standard input.",
			RunE: func(_ *cobra.Command, args []string) error {
				if nodes.sets = append(nodes.sets, args...); len(nodes.sets)+len(nodes.files) == 0 {
					nodes.files = []string{"-"}
				}
				set, err := nodes.required()
				if err != nil {
					return err
				}
				return show(set)
			},
		}
		nodes.add(cmd)
		return cmd
	}
	return group("nodeset", "Expand and fold node sets, without a server",
		sub("expand", "Print one name a line", func(set string) error {
			names, err := nodeset.Expand(set)
			printNames(a, names)
			return err
		}),
		sub("fold", "Print the names as one short set", func(set string) error {
			report(a, set, func() { fmt.Println(set) })
			return nil
		}))
}
