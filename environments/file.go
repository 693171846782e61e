// Package environments reads the HCL files that describe what to put on nodes,
// and holds the environments that ship with deployer.
package environments

import (
	"fmt"
	"regexp"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Error is the type of every error from Parse and Evaluate. It shows the file,
// the line and the source.
type Error = hclfile.Error

// MaxFileSize is the largest file that Parse accepts, in bytes.
const MaxFileSize = hclfile.MaxEnvironmentSize

// File is an environment whose variables have no values yet.
type File struct {
	source      *hclfile.File
	variables   []variable
	environment *environmentBlock
}

type fileBody struct {
	Variables    []variableBlock    `hcl:"variable,block"`
	Environments []environmentBlock `hcl:"environment,block"`
}

// Parse checks a file's syntax, structure and variables. The filename appears
// in errors and anchors relative paths; it is never opened.
func Parse(filename string, src []byte) (*File, error) {
	source, err := hclfile.Parse(filename, src, MaxFileSize)
	if err != nil {
		return nil, err
	}
	body, err := hclfile.Decode[fileBody](source)
	if err != nil {
		return nil, err
	}
	d := source.NewDecoder(nil)
	f := &File{source: source, variables: decodeVariables(d, body.Variables)}
	switch blocks := body.Environments; len(blocks) {
	case 0:
		d.Report(source.Start(), "Missing environment block", `add a block such as environment "NAME" { ... }`)
	case 1:
		f.environment = &blocks[0]
		if err := CheckName(f.environment.Name); err != nil {
			d.Report(f.environment.Range, "Invalid environment name", err.Error())
		}
	default:
		d.Report(blocks[1].Range, "Duplicate environment block", fmt.Sprintf(
			"a file holds one environment, and %q is at %s; move this one to a file of its own",
			blocks[0].Name, hclfile.Where(blocks[0].Range)))
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	return f, nil
}

// Name returns the label of the environment block.
func (f *File) Name() string { return f.environment.Name }

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`)

// CheckName reports whether an environment may have this name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.80q cannot name an environment; use up to 64 lower-case letters, digits, '.', '_' and '-', starting with a letter or digit", name)
	}
	return nil
}
