// Package tail keeps the end of a program's output, to show in an error.
package tail

import (
	"fmt"
	"strings"
)

const (
	maxBytes = 64 << 10
	maxLines = 20
	maxWidth = 300
)

// Buffer is a writer that keeps only the last of what it is given.
type Buffer struct {
	data []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	b.data = b.data[max(0, len(b.data)-maxBytes):]
	return len(p), nil
}

// Explain returns err with the last lines of output indented below it.
func (b *Buffer) Explain(err error) error {
	var lines []string
	for line := range strings.Lines(string(b.data)) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" {
			lines = append(lines, fmt.Sprintf("\n  %.*s", maxWidth, line))
		}
	}
	return fmt.Errorf("%w%s", err, strings.Join(lines[max(0, len(lines)-maxLines):], ""))
}
