package environments

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.hcl
var shipped embed.FS

// Shipped returns the names of the built-in environments, sorted.
func Shipped() []string {
	// Glob fails only on a malformed pattern.
	names, _ := fs.Glob(shipped, "*.hcl")
	for i, file := range names {
		names[i] = strings.TrimSuffix(file, ".hcl")
	}
	return names
}

// ShippedSource returns the file of a built-in environment.
func ShippedSource(name string) ([]byte, bool) {
	src, err := shipped.ReadFile(name + ".hcl")
	return src, err == nil
}

// EvaluateShipped returns a built-in environment with its defaults.
func EvaluateShipped(name string) (*Environment, error) {
	source, _ := ShippedSource(name)
	file, err := Parse(name+".hcl", source)
	if err != nil {
		return nil, err
	}
	return file.Evaluate(nil)
}
