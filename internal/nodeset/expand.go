// Package nodeset reads and writes sets of node names, such as node-[1-4,7],
// in the notation of Slurm and ClusterShell.
package nodeset

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// MaxNames is the most names that one call may spell out, counted before
// repeats and exclusions are removed.
const MaxNames = 1_000_000

var (
	errTooMany = fmt.Errorf("more than %d names; check the ranges", MaxNames)
	errNone    = errors.New("selects no nodes; check what follows ! & or ^")
)

// Expand returns the union of the expressions, in natural order.
// Expressions that together select nothing are an error, so that a caller
// never mistakes them for an absent selection.
func Expand(exprs ...string) ([]string, error) {
	if len(exprs) == 0 {
		return nil, nil
	}
	var u union
	for _, text := range exprs {
		if err := u.add(text); err != nil {
			return nil, err
		}
	}
	names := u.names()
	if len(names) == 0 {
		return nil, setError(exprs[0], errNone)
	}
	return names, nil
}

// ExpandInOrder returns the names in the order written, for pairing them with
// another list. A name that is selected twice is an error.
func ExpandInOrder(expr string) ([]string, error) {
	e, err := parse(expr)
	if err != nil {
		return nil, setError(expr, err)
	}
	position, repeated := e.evaluate()
	if repeated != "" {
		return nil, setError(expr, fmt.Errorf("%s appears twice; list each node once", repeated))
	}
	if len(position) == 0 {
		return nil, setError(expr, errNone)
	}
	return slices.SortedFunc(maps.Keys(position), func(a, b string) int {
		return position[a] - position[b]
	}), nil
}

// union holds parsed expressions, so that the limit applies before any name is made.
type union struct {
	exprs []expression
	size  int
}

func (u *union) add(text string) error {
	e, err := parse(text)
	if err != nil {
		return setError(text, err)
	}
	if u.size += e.size; u.size > MaxNames {
		return setError(text, errTooMany)
	}
	u.exprs = append(u.exprs, e)
	return nil
}

func (u *union) names() []string {
	var names []string
	for _, e := range u.exprs {
		position, _ := e.evaluate()
		names = slices.AppendSeq(names, maps.Keys(position))
	}
	slices.SortFunc(names, Compare)
	return slices.Compact(names)
}

// evaluate applies the operators from left to right, as ClusterShell does. It
// returns when each selected name was added, and a name that was added twice.
func (e expression) evaluate() (position map[string]int, repeated string) {
	position = map[string]int{}
	next := 0
	for _, t := range e.terms {
		names := t.names()
		switch t.operator {
		case opUnion:
			for _, name := range names {
				if _, ok := position[name]; !ok {
					position[name] = next
					next++
				} else if repeated == "" {
					repeated = name
				}
			}
		case opExcept:
			for _, name := range names {
				delete(position, name)
			}
		case opIntersect:
			both := map[string]int{}
			for _, name := range names {
				if p, ok := position[name]; ok {
					both[name] = p
				}
			}
			position = both
		case opEither:
			// n[1,1] must toggle n1 only once.
			toggled := map[string]bool{}
			for _, name := range names {
				if toggled[name] {
					continue
				}
				toggled[name] = true
				if _, ok := position[name]; ok {
					delete(position, name)
				} else {
					position[name] = next
					next++
				}
			}
		}
	}
	return position, repeated
}

// names spells out the term, the last bracket varying fastest.
func (t term) names() []string {
	names := []string{""}
	for _, p := range t.parts {
		endings := p.spellings()
		longer := make([]string, 0, len(names)*len(endings))
		for _, name := range names {
			for _, ending := range endings {
				longer = append(longer, name+ending)
			}
		}
		names = longer
	}
	return names
}

func (p part) spellings() []string {
	if p.spans == nil {
		return []string{p.text}
	}
	var all []string
	for _, s := range p.spans {
		for n := s.first; n <= s.last; n += s.step {
			all = append(all, fmt.Sprintf("%s%0*d", p.text, s.width, n))
		}
	}
	return all
}

func setError(text string, err error) error {
	return fmt.Errorf("node set %s: %w", quote(text), err)
}

// quote shortens input for a message: it may be a whole file of the wrong kind.
func quote(text string) string {
	const most = 60
	if len(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return fmt.Sprintf("%q", text)
}
