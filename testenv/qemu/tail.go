package qemu

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Firmware clears the screen and resets the terminal, which would do the same to the reader's.
var terminalControl = regexp.MustCompile(`\x08 \x08|\x1b\[[0-9;?=]*[A-Za-z]|\x1b.|[\x00-\x08\x0b-\x1f\x7f]`)

// Tail returns the last n lines of a log or console, without terminal control codes.
func Tail(path string, n int) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	text := terminalControl.ReplaceAllString(strings.ToValidUTF8(string(data), "?"), "")
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

func withLog(err error, path string) error {
	if tail := Tail(path, 20); tail != "" {
		return fmt.Errorf("%w; %s ends with:\n%s", err, path, tail)
	}
	return err
}

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}
