package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// Steps shows a build: a line for each step and, on a terminal, a clock and the tools' latest line.
type Steps struct {
	out    io.Writer
	screen *screen
	done   chan struct{}

	mu           sync.Mutex
	step, detail string
	since        time.Time
}

// NewSteps starts showing steps on out. Call Close when the last is over.
func NewSteps(out io.Writer) *Steps {
	s := &Steps{out: out, screen: screenOf(out), done: make(chan struct{})}
	if s.screen != nil {
		go s.tick()
	}
	return s
}

func (s *Steps) tick() {
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-s.done:
			return
		case <-tick:
			s.mu.Lock()
			if s.step != "" {
				s.screen.draw([]string{s.line(), "  " + s.detail})
			}
			s.mu.Unlock()
		}
	}
}

func (s *Steps) line() string { return fmt.Sprintf("%s (%s)", s.step, Elapsed(time.Since(s.since))) }

// Begin ends the current step and starts the next.
func (s *Steps) Begin(step string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.screen == nil && step != "" {
		fmt.Fprintln(s.out, step)
	} else if s.screen != nil && s.step != "" {
		s.screen.draw([]string{s.line()})
		s.screen.drawn = 0
	}
	s.step, s.detail, s.since = step, "", time.Now()
}

// Write takes the output of the step's tools.
func (s *Steps) Write(p []byte) (int, error) {
	lines := strings.FieldsFunc(string(p), func(r rune) bool { return r < ' ' })
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(lines) > 0 {
		s.detail = lines[len(lines)-1]
	}
	return len(p), nil
}

// Close ends the last step.
func (s *Steps) Close() {
	s.Begin("")
	close(s.done)
}
