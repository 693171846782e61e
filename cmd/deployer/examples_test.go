package main

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		if !cmd.Hidden && !strings.Contains(cmd.Example, cmd.CommandPath()+" ") && !strings.Contains(cmd.Example+"\n", cmd.CommandPath()+"\n") {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(newRootCommand(&app{}))
	call, word := regexp.MustCompile(`^(?:sudo )?deployer ((?:'[^']*'|[^|<>#])*)`), regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	for _, lines := range examples {
		for _, line := range lines {
			if m := call.FindStringSubmatch(line); m != nil {
				words := word.FindAllString(m[1], -1)
				for i := range words {
					words[i] = strings.Trim(words[i], `'"`)
				}
				cmd, args, err := newRootCommand(&app{}).Find(words)
				if err = cmp.Or(err, cmd.ParseFlags(args), cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateFlagGroups()); err != nil {
					t.Errorf("%s: %v", line, err)
				}
			}
		}
	}
}
