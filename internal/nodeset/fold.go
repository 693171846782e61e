package nodeset

import (
	"slices"
	"strconv"
	"strings"
)

// Fold writes names as a short expression that Expand turns back into the same set.
func Fold(names []string) string {
	names = slices.Compact(slices.SortedFunc(slices.Values(names), Compare))
	patterns := make([]pattern, len(names))
	dimensions := 0
	for i, name := range names {
		patterns[i] = split(name)
		dimensions = max(dimensions, len(patterns[i])/2)
	}
	for d := dimensions - 1; d >= 0; d-- {
		patterns = merge(patterns, 2*d+1)
	}
	terms := make([]string, len(patterns))
	for i, p := range patterns {
		terms[i] = strings.Join(p, "")
	}
	return strings.Join(terms, ",")
}

// A pattern has text at even indexes, and a number or a bracket at odd ones.
type pattern []string

func split(name string) pattern {
	var p pattern
	start := 0
	for i := 0; i < len(name); {
		n := leadingDigits(name[i:])
		if n > 0 && n <= maxDigits {
			p = append(p, name[start:i], name[i:i+n])
			start = i + n
		}
		i += max(n, 1)
	}
	return append(p, name[start:])
}

// merge joins the patterns that differ only in the number at index.
func merge(patterns []pattern, index int) []pattern {
	var merged []pattern
	var numbers [][]string
	place := map[string]int{}
	for _, p := range patterns {
		if index >= len(p) {
			merged, numbers = append(merged, p), append(numbers, nil)
			continue
		}
		others := strings.Join(p[:index], "") + "*" + strings.Join(p[index+1:], "")
		i, ok := place[others]
		if !ok {
			i = len(merged)
			place[others] = i
			merged, numbers = append(merged, p), append(numbers, nil)
		}
		numbers[i] = append(numbers[i], p[index])
	}
	for i, list := range numbers {
		if len(list) > 1 {
			merged[i][index] = bracket(list)
		}
	}
	return merged
}

func bracket(numbers []string) string {
	slices.SortFunc(numbers, compareDigits)
	var items []string
	for len(numbers) > 0 {
		item, n := numbers[0], 1
		for n < len(numbers) && continues(numbers[0], numbers[n-1], numbers[n]) {
			n++
		}
		if n > 1 {
			item += "-" + numbers[n-1]
		}
		items, numbers = append(items, item), numbers[n:]
	}
	return "[" + strings.Join(items, ",") + "]"
}

// continues reports whether next extends the range first-last. A padded range
// keeps its width, since ClusterShell refuses 01-100.
func continues(first, last, next string) bool {
	if len(next) != len(first) && (isPadded(first) || isPadded(next)) {
		return false
	}
	a, errA := strconv.ParseInt(last, 10, 64)
	b, errB := strconv.ParseInt(next, 10, 64)
	return errA == nil && errB == nil && a+1 == b
}

func isPadded(number string) bool {
	return len(number) > 1 && number[0] == '0'
}
