package nodeset

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/deployer-hpc/deployer/internal/usertext"
)

const maxFileSize = 64 << 20

// Lines that give a host and its slots. The group is the host.
var hostLines = []*regexp.Regexp{
	regexp.MustCompile(`^(\S+)(?: [\w-]+ ?= ?[\w.-]+)+$`),      // Open MPI: node slots=4
	regexp.MustCompile(`^([^\s:]+)[: ]\d+$`),                   // MPICH: node:4
	regexp.MustCompile(`^(\S+) \d+ \S+@\S+(?: \S+)?$`),         // Grid Engine: node 4 all.q@node 0,1
	regexp.MustCompile(`^(\S+) \d+ \S+ (?:UNDEFINED|<NULL>)$`), // the same with a bare queue name
}

// ReadFile returns the nodes of a scheduler's node file or an MPI host file,
// each once, in natural order. Any line may be a node set; # starts a comment.
func ReadFile(r io.Reader) ([]string, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("larger than %d MiB; check that it is a node file", maxFileSize>>20)
	}
	var u union
	seen := map[string]bool{"": true}
	number := 0
	for line := range strings.Lines(usertext.Decode(text)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		line = strings.Join(strings.Fields(line), " ")
		// PBS repeats a node once per core, which must not count towards the limit.
		if seen[line] {
			continue
		}
		seen[line] = true
		if err := u.addLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	names := u.names()
	if len(names) == 0 {
		return nil, errors.New("names no nodes; write one name or set on each line")
	}
	return names, nil
}

func (u *union) addLine(line string) error {
	for _, format := range hostLines {
		if match := format.FindStringSubmatch(line); match != nil {
			line = match[1]
			break
		}
	}
	if err := u.add(line); err != nil {
		return err
	}
	// A bare number is the slot count of a format not listed above, whose
	// other columns would pass for nodes.
	for _, t := range u.exprs[len(u.exprs)-1].terms {
		if p := t.parts[0]; p.spans == nil && isNumber(p.text) {
			return fmt.Errorf("cannot tell nodes from counts in %s; write one name or set on each line", quote(line))
		}
	}
	return nil
}
