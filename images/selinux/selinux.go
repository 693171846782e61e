// Package selinux finds the label that a system's own policy gives to a file, without running any of its programs.
package selinux

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// Attribute is the extended attribute that holds a label.
const Attribute = "security.selinux"

// Policy is a system's file contexts; see selabel_file(5).
type Policy struct {
	rules   []*rule       // the first match wins
	aliases [][][2]string // for each file of them, the last match wins
}

type rule struct {
	prefix, pattern, kind, label string
	compiled                     *regexp.Regexp // at first use: there are thousands
}

var setting = regexp.MustCompile(`(?m)^\s*(SELINUX|SELINUXTYPE)=(\S+)`)

// Load returns nil if the system does not use SELinux. read returns one of its files, or nothing.
func Load(read func(name string) string) *Policy {
	config := map[string]string{"SELINUXTYPE": "targeted"}
	for _, m := range setting.FindAllStringSubmatch(read("/etc/selinux/config"), -1) {
		config[m[1]] = m[2]
	}
	if mode := config["SELINUX"]; mode == "" || strings.EqualFold(mode, "disabled") {
		return nil
	}
	records := func(suffix string) (all [][]string) {
		for line := range strings.Lines(read("/etc/selinux/" + config["SELINUXTYPE"] + "/contexts/files/file_contexts" + suffix)) {
			if fields := strings.Fields(line); len(fields) >= 2 && fields[0][0] != '#' {
				all = append(all, fields)
			}
		}
		return all
	}
	var exact, patterns []*rule
	for _, fields := range slices.Backward(slices.Concat(records(""), records(".homedirs"), records(".local"))) {
		r := &rule{pattern: fields[0], label: fields[len(fields)-1]}
		if len(fields) > 2 {
			r.kind = fields[1]
		}
		var whole bool
		if r.prefix, whole = literalPrefix(r.pattern); whole {
			exact = append(exact, r)
		} else {
			patterns = append(patterns, r)
		}
	}
	p := &Policy{rules: append(exact, patterns...)}
	if len(p.rules) == 0 {
		return nil
	}
	for _, suffix := range []string{".subs", ".subs_dist"} {
		var aliases [][2]string
		for _, fields := range records(suffix) {
			aliases = append(aliases, [2]string(fields))
		}
		p.aliases = append(p.aliases, aliases)
	}
	return p
}

// literalPrefix returns what every match of a pattern starts with, and whether that is all of it.
func literalPrefix(pattern string) (_ string, whole bool) {
	var prefix []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern) && strings.IndexByte(`.-+[]()_/:@`, pattern[i+1]) >= 0:
			i++
		case strings.IndexByte(`?*{`, c) >= 0:
			return string(prefix[:max(len(prefix)-1, 0)]), false
		case c == '|':
			return "", false
		case strings.IndexByte(`\.^$+[(`, c) >= 0:
			return string(prefix), false
		}
		prefix = append(prefix, pattern[i])
	}
	return string(prefix), true
}

var kinds = map[fs.FileMode]string{
	0: "--", fs.ModeDir: "-d", fs.ModeSymlink: "-l", fs.ModeNamedPipe: "-p", fs.ModeSocket: "-s",
	fs.ModeDevice: "-b", fs.ModeDevice | fs.ModeCharDevice: "-c",
}

// Label returns the value of Attribute for an absolute path, or nothing if the policy has none.
func (p *Policy) Label(path string, mode fs.FileMode) (string, error) {
	for _, aliases := range p.aliases {
		for _, alias := range slices.Backward(aliases) {
			if rest, ok := strings.CutPrefix(path, alias[0]); ok && (rest == "" || rest[0] == '/') {
				path = "/" + strings.TrimLeft(alias[1]+rest, "/")
				break
			}
		}
	}
	kind := kinds[mode.Type()]
	for _, r := range p.rules {
		if !strings.HasPrefix(path, r.prefix) || r.kind != "" && r.kind != kind {
			continue
		}
		if r.compiled == nil {
			var err error
			if r.compiled, err = regexp.Compile("(?s)^" + r.pattern + "$"); err != nil {
				return "", fmt.Errorf("the SELinux policy's file contexts: %w", err)
			}
		}
		if !r.compiled.MatchString(path) {
			continue
		}
		if r.label == "<<none>>" {
			break
		}
		return r.label + "\x00", nil
	}
	return "", nil
}
