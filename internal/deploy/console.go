package deploy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

var (
	// fatalLine is what the kernel, the initrds, systemd and GRUB say when they give up.
	fatalLine = regexp.MustCompile(`Kernel panic - not syncing|Dropping to a shell|(Entering|You are in) emergency mode|Freezing execution|you need to load the kernel first`)
	escape    = regexp.MustCompile(`\x1b(\][^\x07\x1b\n]*\x07?|\[[0-?]*[ -/]*[@-~]|[0-~])`)

	errGaveUp = errors.New("it stopped booting")
)

// consoleTail keeps the last lines of a console, up to a fatal one.
type consoleTail struct {
	lines  []string
	open   string
	giveUp func()
	fatal  bool
}

func (c *consoleTail) Write(p []byte) (int, error) {
	const maxLines, maxWidth = 8, 200
	for part := range strings.Lines(string(p)) {
		if c.open = fmt.Sprintf("%.1000s", c.open+part); !strings.HasSuffix(part, "\n") {
			continue
		}
		line := strings.TrimSpace(escape.ReplaceAllString(c.open, ""))
		if c.open = ""; line == "" || c.fatal {
			continue
		}
		c.lines = append(c.lines[max(0, len(c.lines)+1-maxLines):], fmt.Sprintf("%.*s", maxWidth, line))
		if c.fatal = fatalLine.MatchString(line); c.fatal {
			c.giveUp()
		}
	}
	return len(p), nil
}

// ConsoleLines makes a recording safe for any terminal.
func ConsoleLines(recording []byte) []string {
	lines := []string{}
	for line := range strings.Lines(escape.ReplaceAllString(string(recording), "")) {
		if line = strings.TrimRight(Printable(line), " "); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

const consoleMark = "; its console ends with: "

// maxWatched is how many consoles of one holder's booting nodes are read at a time. Each must be asked five times a second.
const maxWatched = 128

// watchingConsole runs wait, and ends it early if the node's console shows that it will not
// come up. An error gets the console's last lines. A BMC with no console changes nothing.
func (m *Manager) watchingConsole(ctx context.Context, n *site.Node, wait func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	tail := &consoleTail{giveUp: func() { stop(errGaveUp) }}
	defer stop(nil)
	holder := m.workingFor(n)
	if holder <= 0 {
		holder = state.Admins
	}
	free, ok := m.consoles.Try(holder)
	if !ok {
		return wait(ctx)
	}
	defer free()
	_, detach := m.watch(n, &watcher{holder: holder, out: func(p []byte) { _, _ = tail.Write(p) }})
	err := wait(ctx)
	detach()
	if err == nil || len(tail.lines) == 0 {
		return err
	}
	if tail.fatal {
		err = errGaveUp
	}
	return fmt.Errorf("%w%s%s", err, consoleMark, strings.Join(tail.lines, " | "))
}
