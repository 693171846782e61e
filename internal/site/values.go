package site

import (
	"fmt"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

func pathOr(v hclfile.Value, fallback string) string {
	if path, ok := v.Path(); ok {
		return path
	}
	return fallback
}

func intOr(v hclfile.Value, least, most, fallback int) int {
	n, ok := v.Int(func(n int) error {
		if n < least || n > most {
			return fmt.Errorf("%d is out of range; use %d to %d", n, least, most)
		}
		return nil
	})
	if !ok {
		return fallback
	}
	return n
}

// parsed reads a string with parse, and reports its error at the string.
func parsed[T any](v hclfile.Value, parse func(string) (T, error)) (result T, ok bool) {
	text, ok := v.Text()
	if !ok {
		return result, false
	}
	result, err := parse(text)
	return result, v.Check(err)
}
