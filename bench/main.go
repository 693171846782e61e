// Command bench measures deployer beside the methods of other tools. Its last line is JSON.
// docs/performance.md describes the cases. It needs root.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

// options vary a case. A zero leaves the case's own choice.
type options struct {
	tar, updated, disks string
	nodes, runs         int
	mbit                int64
	alone               bool
}

// printed makes a case end with its result as JSON.
func printed[T any](bench func(context.Context, options) (T, error)) func(context.Context, options) error {
	return func(ctx context.Context, o options) error {
		result, err := bench(ctx, o)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(result)
	}
}

var cases = map[string]func(context.Context, options) error{
	"write": printed(benchWrite), "fanout": printed(benchFanout), "scale": printed(benchScale),
	"redeploy": printed(benchRedeploy), "update": printed(benchUpdate), "boot": printed(benchBoot), "snapshot": printed(benchSnapshot),
	"control": printed(benchControl), "storm": printed(benchStorm), "cycles": printed(benchCycles),
}

func main() {
	build.Helper()
	sim.Helper()
	serveHelper()
	var o options
	flag.StringVar(&o.tar, "tar", "", "a canonical tar to measure with, in place of debian-mpi's; or small-files or large-files")
	flag.StringVar(&o.disks, "disks", "", "a `directory` for the nodes' disks, if they do not fit in memory")
	flag.StringVar(&o.updated, "updated", "", "the same for the second image of update")
	flag.IntVar(&o.nodes, "nodes", 0, "how many nodes")
	flag.IntVar(&o.runs, "runs", 0, "how many times to measure")
	flag.Int64Var(&o.mbit, "mbit", 0, "the rate of the links")
	flag.BoolVar(&o.alone, "alone", false, "leave out the baselines that use the network")
	if len(os.Args) < 2 || cases[os.Args[1]] == nil {
		fmt.Fprintf(os.Stderr, "usage: make -s bench CASE='%s [FLAGS]'\n", strings.Join(slices.Sorted(maps.Keys(cases)), "|"))
		flag.PrintDefaults()
		os.Exit(2)
	}
	_ = flag.CommandLine.Parse(os.Args[2:]) // exits by itself
	if err := cases[os.Args[1]](context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func execute(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%.2000s", strings.Join(cmd.Args, " "), err, out)
	}
	return nil
}

func (o options) times(usual int) int { return cmp.Or(o.runs, usual) }

// Ratios are rounded against deployer.
func speedup(theirs, ours float64) float64 { return math.Floor(100*theirs/ours) / 100 }
func cost(ours, unit float64) float64      { return math.Ceil(1000*ours/unit) / 1000 }
