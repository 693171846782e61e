package nodeset

import (
	"cmp"
	"strings"
)

// Compare orders names naturally, with runs of digits compared as numbers:
// node-2 comes before node-10. Only equal strings compare as equal.
func Compare(a, b string) int {
	x, y := a, b
	for x != "" && y != "" {
		i, j := leadingDigits(x), leadingDigits(y)
		if i == 0 || j == 0 {
			if x[0] != y[0] {
				return cmp.Compare(x[0], y[0])
			}
			x, y = x[1:], y[1:]
			continue
		}
		if c := compareDigits(strings.TrimLeft(x[:i], "0"), strings.TrimLeft(y[:j], "0")); c != 0 {
			return c
		}
		x, y = x[i:], y[j:]
	}
	return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(a, b))
}

// compareDigits orders by length and then by value, so it never overflows.
func compareDigits(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func leadingDigits(s string) int {
	i := 0
	for i < len(s) && '0' <= s[i] && s[i] <= '9' {
		i++
	}
	return i
}

func isNumber(s string) bool {
	return s != "" && leadingDigits(s) == len(s)
}
