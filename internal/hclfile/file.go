// Package hclfile loads the HCL files that people write, and reports what is
// wrong with them by file, line and source.
package hclfile

import (
	"bytes"
	"fmt"
	"path/filepath"

	"github.com/deployer-hpc/deployer/internal/usertext"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// The largest files of each kind, in bytes.
const (
	MaxEnvironmentSize = 1 << 20
	MaxSiteSize        = 16 << 20
)

// File is a file whose syntax is valid.
type File struct {
	name string
	hcl  *hcl.File
}

// Parse reads src, which may have a byte order mark and CRLF line ends.
// Its error is an *Error.
func Parse(filename string, src []byte, maxSize int) (*File, error) {
	f := &File{name: filename}
	if len(src) > maxSize {
		return nil, f.wholeFileError("File too large",
			fmt.Sprintf("is larger than %d MiB; check that it is the right file", maxSize>>20))
	}
	text := []byte(usertext.Decode(src)) // HCL would keep a CR in heredocs, where it breaks shell scripts
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, f.wholeFileError("Not a text file", "is not text; check that it is the right file, and save it as UTF-8")
	}

	f.hcl = &hcl.File{Bytes: text}
	tokens, diags := hclsyntax.LexConfig(text, filename, hcl.InitialPos)
	if !diags.HasErrors() {
		diags = checkTokens(tokens)
	}
	if !diags.HasErrors() {
		f.hcl, diags = hclsyntax.ParseConfig(text, filename, hcl.InitialPos)
	}
	if diags.HasErrors() {
		return nil, f.newError(diags)
	}
	return f, nil
}

// Start is the position for what is missing from the file as a whole.
func (f *File) Start() hcl.Range {
	return hcl.Range{Filename: f.name, Start: hcl.InitialPos, End: hcl.InitialPos}
}

// Where writes a position for use in a sentence, as in "site.hcl:14".
func Where(r hcl.Range) string {
	return fmt.Sprintf("%s:%d", filepath.Base(r.Filename), r.Start.Line)
}

func (f *File) wholeFileError(summary, problem string) *Error {
	return f.newError(hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: f.name + " " + problem}})
}
