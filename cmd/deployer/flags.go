package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

func durationFlag(cmd *cobra.Command, d *time.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*d, err = usertext.Duration(text)
		return err
	})
}

// pastFlag takes a time, or how long ago.
func pastFlag(cmd *cobra.Command, t *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage+": a `time` such as 2027-03-01, or an age such as 7d", func(text string) (err error) {
		now := time.Now()
		if age, err := usertext.Duration(text); err == nil && !strings.Contains(text, ":") {
			*t = now.Add(-age)
			return nil
		}
		*t, err = usertext.Time(text, now.AddDate(0, 0, -1)) // so that 19:00 is the last one
		return err
	})
}

// varFlags is --var. pflag's own map type would split values at commas.
type varFlags map[string]string

func (v *varFlags) add(cmd *cobra.Command) {
	*v = varFlags{}
	cmd.Flags().Func("var", "set one of the environment's variables, as `name=value`", func(arg string) error {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			return fault.Invalid.Errorf("write it as name=value")
		}
		(*v)[name] = value
		return nil
	})
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, fault.Invalid.Errorf("%q is not an ID, which is a positive number", text)
	}
	return id, nil
}
