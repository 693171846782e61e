package hclfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
)

const (
	maxShown      = 10
	maxLineLength = 400
)

// Error says why a file is invalid.
type Error struct {
	Diagnostics hcl.Diagnostics // in the order of the file

	files map[string]*hcl.File
}

func (f *File) newError(diags hcl.Diagnostics) *Error {
	offset := func(d *hcl.Diagnostic) int {
		if d.Subject == nil {
			return 0
		}
		return d.Subject.Start.Byte
	}
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int { return cmp.Compare(offset(a), offset(b)) })
	return &Error{Diagnostics: diags, files: map[string]*hcl.File{f.name: f.hcl}}
}

// Error shows the first problems, each with its file, line and source line.
func (e *Error) Error() string {
	var parts []string
	for _, d := range e.Diagnostics[:min(len(e.Diagnostics), maxShown)] {
		parts = append(parts, e.render(*d))
	}
	if more := len(e.Diagnostics) - maxShown; more > 0 {
		parts = append(parts, fmt.Sprintf("(and %d more)", more))
	}
	// Whoever prints an error puts their own prefix before it.
	return strings.TrimPrefix(strings.Join(parts, "\n\n"), "Error: ")
}

func (e *Error) render(d hcl.Diagnostic) string {
	// Show only where the subject starts: it may be a list of 10,000 lines.
	d.Context = nil
	if d.Subject != nil {
		line := *d.Subject
		// The byte before makes a subject at the end of a line show that line.
		line.Start.Byte, line.End.Byte = max(line.Start.Byte-1, 0), line.Start.Byte+1
		d.Subject = &line
	}
	var text strings.Builder
	if err := hcl.NewDiagnosticTextWriter(&text, e.files, 0, false).WriteDiagnostic(&d); err != nil {
		return d.Error()
	}
	lines := strings.Split(strings.TrimSpace(text.String()), "\n")
	for i, line := range lines {
		if len(line) > maxLineLength {
			line = line[:maxLineLength] + "..."
		}
		lines[i] = strings.Map(printable, line)
	}
	return strings.Join(lines, "\n")
}

// printable keeps a file's escape sequences away from the terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}
