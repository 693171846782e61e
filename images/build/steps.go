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

const environmentFile = "etc/environment"

// buildLogs record when a build ran, so they would make every image differ.
var buildLogs = []string{
	"var/cache/ldconfig/aux-cache", "var/log/alternatives.log", "var/log/dpkg.log",
	"var/log/apt/eipp.log.xz", "var/log/apt/history.log", "var/log/apt/term.log",
	"var/log/dnf.log", "var/log/dnf.librepo.log", "var/log/dnf.rpm.log", "var/log/dnf5.log", "var/log/hawkey.log",
	"var/lib/dnf/history.sqlite", "var/lib/dnf/history.sqlite-shm", "var/lib/dnf/history.sqlite-wal",
}

// step is a command that has the image's own variables, as a login would.
func (b *builder) step(title string, argv ...string) sandbox.Step {
	env := stepEnv(b.opts)
	for line := range strings.Lines(readText(b.archive, environmentFile)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.ContainsAny(name, "# ") {
			env = append(env, name+"="+strings.Trim(value, `"`))
		}
	}
	return sandbox.Step{Title: title, Argv: argv, Env: env}
}

// run moves the tree on by some steps, whose result is kept for the next build that gets this far.
func (b *builder) run(ctx context.Context, steps ...sandbox.Step) error {
	for _, step := range steps {
		b.history = append(b.history, hashOf(step.Argv...))
	}
	next, err := cached(ctx, b.history, steps[0].Title, b.opts, func(w io.Writer) error {
		loans, err := stepLoans(ctx, b.archive, b.opts)
		if err = errors.Join(err, addMountPoints(b.archive)); err != nil {
			return err
		}
		result, err := runSteps(ctx, b.archive, loans, steps, b.opts)
		if err != nil {
			return err
		}
		defer result.Close()
		for _, name := range buildLogs {
			result.archive.Remove(name)
		}
		_, err = result.WriteTo(w)
		return err
	})
	if err == nil {
		_ = b.Result.Close() // it was only read
		b.Result = next
	}
	return err
}

func addMountPoints(a *tree.Archive) (err error) {
	for name, mode := range map[string]uint32{"dev": 0o755, "etc": 0o755, "proc": 0o755, "tmp": 0o1777} {
		if _, ok := a.Lstat(name); !ok {
			err = errors.Join(err, a.Put(tree.Entry{Path: name, Type: tree.Dir, Mode: mode, ModTime: epoch}, nil))
		}
	}
	return err
}

// oneLine shortens a title for progress: a script can run to pages.
func oneLine(title string) string {
	return fmt.Sprintf("%.100s", strings.Join(strings.Fields(title), " "))
}

// runSteps returns source as the steps leave it. It lends them files for the duration.
func runSteps(ctx context.Context, source *tree.Archive, loans []*loan, steps []sandbox.Step, opts Options) (*Result, error) {
	for _, l := range loans {
		if err := l.lend(source); err != nil {
			return nil, err
		}
	}
	job := sandbox.Job{Tree: source, Steps: steps, Clamp: epoch, Progress: func(title string) { opts.Progress(oneLine(title)) }, Log: opts.Log}
	f, err := cache.Temp(func(w io.Writer) error {
		if opts.Remote != nil {
			return opts.Remote.Run(ctx, job, w)
		}
		return sandbox.Run(ctx, job, w)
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

// stepEnv is every step's. The user's own proxy comes after the site's, and so wins.
func stepEnv(opts Options) []string {
	return slices.Clip(slices.Concat(opts.Mirrors.Environment(), apt.Env(), []string{"SOURCE_DATE_EPOCH=" + strconv.FormatInt(epoch.Unix(), 10), "SYSTEMD_OFFLINE=1"}))
}
