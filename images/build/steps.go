package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/build/cache"
	"github.com/deployer-hpc/deployer/images/build/internal/sandbox"
	"github.com/deployer-hpc/deployer/images/tree"
)

const aptLists = "var/lib/apt/lists/"

// buildLogs record when a build ran, so they would make every image differ.
var buildLogs = []string{
	"var/cache/ldconfig/aux-cache", "var/log/alternatives.log", "var/log/dpkg.log",
	"var/log/apt/eipp.log.xz", "var/log/apt/history.log", "var/log/apt/term.log",
}

// customize installs packages in source, and then runs scripts in it.
func customize(ctx context.Context, source *tree.Archive, packages, scripts []string, opts Options) (*Result, error) {
	var steps []sandbox.Step
	add := func(title string, argv ...string) {
		steps = append(steps, sandbox.Step{Title: title, Argv: argv, Env: stepEnv()})
	}
	if len(packages) > 0 {
		if _, ok := source.Stat("usr/bin/apt-get"); !ok {
			return nil, fmt.Errorf("cannot install %s: the image has no /usr/bin/apt-get; use its own package manager in a run step",
				strings.Join(packages, ", "))
		}
		add("updating the package lists", "apt-get", "update", "--option=APT::Update::Error-Mode=any")
		add("installing packages", slices.Concat([]string{
			"apt-get", "install", "--yes", "--no-install-recommends", "--option=Dpkg::Options::=--force-confold", "--",
		}, packages)...)
		add("removing downloaded packages", "apt-get", "clean")
	}
	for i, script := range scripts {
		add(fmt.Sprintf("run step %d of %d (%s)", i+1, len(scripts), script), "/bin/sh", "-ec", "--", script)
	}

	loans, err := stepLoans(ctx, source)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"dev", "etc", "proc", "tmp"} {
		if _, ok := source.Lstat(name); ok {
			continue
		}
		dir := tree.Entry{Path: name, Type: tree.Dir, Mode: 0o755, ModTime: epoch}
		if name == "tmp" {
			dir.Mode = 0o1777
		}
		err = errors.Join(err, source.Put(dir, nil))
	}
	if err != nil {
		return nil, err
	}
	result, err := runSteps(ctx, source, loans, steps, opts)
	if err != nil {
		return nil, err
	}
	for _, name := range buildLogs {
		result.archive.Remove(name)
	}
	if len(packages) > 0 {
		// The lists are large, change daily, and were fetched only for this.
		for _, name := range result.archive.Names(aptLists) {
			if e, _ := result.archive.Lstat(aptLists + name); e.Type == tree.File {
				result.archive.Remove(e.Path)
			}
		}
	}
	return result, nil
}

// runSteps returns source as the steps leave it. It lends them files for the duration.
func runSteps(ctx context.Context, source *tree.Archive, loans []*loan, steps []sandbox.Step, opts Options) (*Result, error) {
	for _, l := range loans {
		if err := l.lend(source); err != nil {
			return nil, err
		}
	}
	// A script can run to pages, and progress has one line.
	progress := func(title string) { opts.Progress(fmt.Sprintf("%.100s", strings.Join(strings.Fields(title), " "))) }
	f, err := cache.Temp(func(w io.Writer) error {
		return sandbox.Run(ctx, sandbox.Job{Tree: source, Steps: steps, Clamp: epoch, Progress: progress, Log: opts.Log}, w)
	})
	if err != nil {
		return nil, err
	}
	result, err := scan(f)
	if err != nil {
		return nil, err
	}
	for _, l := range loans {
		if err := l.takeBack(result.archive); err != nil {
			_ = result.Close()
			return nil, err
		}
	}
	return result, nil
}

func stepEnv() []string {
	return append(apt.Env(), "SOURCE_DATE_EPOCH="+strconv.FormatInt(epoch.Unix(), 10), "SYSTEMD_OFFLINE=1")
}
