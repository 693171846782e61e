package site

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/usertext"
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

func durationOr(v hclfile.Value, fallback time.Duration) time.Duration {
	if duration, ok := hclfile.Parsed(v, usertext.Duration); ok {
		return duration
	}
	return fallback
}

// choice reads one of some words, in any case. The first is the default.
func choice(v hclfile.Value, words ...string) string {
	word, ok := v.Text(func(word string) error {
		if !slices.Contains(words, strings.ToLower(word)) {
			return fmt.Errorf("%q is not one of %q", word, words)
		}
		return nil
	})
	if !ok {
		return words[0]
	}
	return strings.ToLower(word)
}
