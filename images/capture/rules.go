package capture

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Rule names files by absolute patterns, as package path has them. A directory that
// matches includes all below it. DIR/** matches all below DIR but its directories.
type Rule struct {
	Why      string
	Patterns []string
}

// CleanPattern returns a user's pattern as Request.Exclude takes it. One without a slash matches a name anywhere.
func CleanPattern(pattern string) (string, error) {
	clean := strings.TrimRight(pattern, "/")
	if strings.Contains(clean, "/") {
		clean = path.Clean(clean)
	}
	if _, err := path.Match(clean, ""); err != nil || clean == "" || clean[0] != '/' && strings.Contains(clean, "/") || strings.Contains(clean, "**") {
		return "", fmt.Errorf("%.200q is no pattern to exclude; give a path such as /root/data or /home/*/.cache, or a name such as *.o", pattern)
	}
	return clean, nil
}

// Literal returns the pattern that matches only name.
func Literal(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

type pattern struct {
	text, why string
	prefix    string // without wildcards, which spares most names the match
	used      bool
}

type patterns []*pattern

func compile(rules ...Rule) (all patterns) {
	for _, r := range rules {
		for _, text := range r.Patterns {
			all = append(all, &pattern{text: text, why: r.Why, prefix: text[:strings.IndexAny(text+"*", `*?[\`)]})
		}
	}
	return all
}

// match takes an absolute name.
func (all patterns) match(name string, isDir bool) *pattern {
	for _, p := range all {
		subject := name
		if !strings.HasPrefix(p.text, "/") {
			subject = path.Base(name)
		}
		if !strings.HasPrefix(subject, p.prefix) {
			continue
		}
		if strings.HasSuffix(p.text, "/**") {
			if !isDir {
				return p
			}
		} else if ok, _ := path.Match(p.text, subject); ok {
			return p
		}
	}
	return nil
}

func (r *Report) leaveOut(why, name string) {
	i := slices.IndexFunc(r.LeftOut, func(l LeftOut) bool { return l.Why == why })
	if i < 0 {
		i, r.LeftOut = len(r.LeftOut), append(r.LeftOut, LeftOut{Why: why})
	}
	if paths := &r.LeftOut[i].Paths; len(*paths) < maxNamed && !slices.Contains(*paths, name) {
		*paths = append(*paths, name)
	}
}

// maxNamed bounds each list of a Report.
const maxNamed = 100
