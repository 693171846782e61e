package deploy

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable makes text that came from a node safe for a terminal, and of a readable length.
func Printable(s string) string {
	return fmt.Sprintf("%.2000s", strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s))
}
