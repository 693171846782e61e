// Package progress shows work as it goes on: redrawn in place on a terminal, and as plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// screen is the last few lines of a terminal.
type screen struct {
	file  *os.File
	drawn int
}

// screenOf returns nil unless w is a terminal that can be redrawn.
func screenOf(w io.Writer) *screen {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		return &screen{file: f}
	}
	return nil
}

func (s *screen) height() int {
	if _, height, err := term.GetSize(int(s.file.Fd())); err == nil && height > 0 {
		return height
	}
	return 24
}

// draw replaces what it drew last. Wrapping is off meanwhile, so that each line takes one row.
func (s *screen) draw(lines []string) {
	var out strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&out, "\r\x1b[%dA", s.drawn)
	}
	out.WriteString("\x1b[?7l")
	for _, line := range lines {
		out.WriteString("\x1b[2K" + line + "\n")
	}
	out.WriteString("\x1b[J\x1b[?7h")
	s.drawn = len(lines)
	fmt.Fprint(s.file, out.String())
}

// Elapsed writes a duration to the second.
func Elapsed(d time.Duration) string { return max(d, 0).Round(time.Second).String() }

// Seconds is Elapsed for a number of seconds.
func Seconds(s float64) string { return Elapsed(time.Duration(s * float64(time.Second))) }
