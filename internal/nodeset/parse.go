package nodeset

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxNameLength = 253 // RFC 1035, section 2.3.4
	maxDigits     = 18  // so that a number plus a step fits in an int64
)

const (
	opUnion     = ','
	opExcept    = '!'
	opIntersect = '&'
	opEither    = '^'
)

// An expression is terms joined by operators: n[1-8]!n3,login.
type expression struct {
	terms []term
	size  int
}

// A term is one pattern, with the operator that joins it to what came before.
type term struct {
	operator byte
	parts    []part
	size     int
}

// A part is literal text and the bracket that follows it, if there is one.
type part struct {
	text  string
	spans []span
}

// A span is one item of a bracket: 7, 1-4 or 001-128/2.
type span struct {
	first, last, step int64
	width             int
}

func parse(text string) (expression, error) {
	var e expression
	operator := byte(opUnion)
	for rest := strings.TrimSpace(text); rest != "" || operator != opUnion; {
		end := termEnd(rest)
		if end == 0 {
			if operator != opUnion {
				return e, fmt.Errorf("%q needs a set on each side", operator)
			}
			if rest[0] != opUnion {
				return e, fmt.Errorf("%q needs a set on each side", rest[0])
			}
			// Slurm skips the empty items that scripts leave: "a,,b,".
			rest = strings.TrimSpace(rest[1:])
			continue
		}
		t, err := parseTerm(rest[:end])
		if err != nil {
			return e, err
		}
		t.operator = operator
		if e.size += t.size; e.size > MaxNames {
			return e, errTooMany
		}
		e.terms = append(e.terms, t)

		operator, rest = opUnion, strings.TrimSpace(rest[end:])
		if rest != "" && isOperator(rune(rest[0])) {
			operator, rest = rest[0], strings.TrimSpace(rest[1:])
		}
	}
	if len(e.terms) == 0 {
		return e, errors.New("names no nodes; write a set such as node-[1-4]")
	}
	return e, nil
}

func isOperator(r rune) bool {
	return r == opUnion || r == opExcept || r == opIntersect || r == opEither
}

// termEnd finds the first operator or space outside brackets.
func termEnd(text string) int {
	inside := false
	for i, r := range text {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case !inside && (isOperator(r) || unicode.IsSpace(r)):
			return i
		}
	}
	return len(text)
}

func parseTerm(text string) (term, error) {
	t := term{size: 1}
	switch text[0] {
	case '-', '.':
		return t, fmt.Errorf("a name cannot start with %q", text[0])
	case '@':
		return t, errors.New("groups (@name) are not supported; list the nodes")
	}
	length := 0
	for text != "" {
		literal, rest, bracket := strings.Cut(text, "[")
		if err := checkLiteral(literal); err != nil {
			return t, err
		}
		p := part{text: literal}
		length += len(literal)
		if bracket {
			list, after, closed := strings.Cut(rest, "]")
			if !closed || strings.Contains(list, "[") {
				return t, errors.New("a [ is not closed; add the ]")
			}
			var count int64
			digits := 0
			for item := range strings.SplitSeq(list, ",") {
				s, err := parseSpan(strings.TrimSpace(item))
				if err != nil {
					return t, err
				}
				count += (s.last-s.first)/s.step + 1
				if count > int64(MaxNames/t.size) {
					return t, errTooMany
				}
				digits = max(digits, s.width, len(strconv.FormatInt(s.last, 10)))
				p.spans = append(p.spans, s)
			}
			t.size *= int(count)
			length += digits
			rest = after
		}
		if length > maxNameLength {
			return t, fmt.Errorf("a name is longer than %d characters", maxNameLength)
		}
		t.parts = append(t.parts, p)
		text = rest
	}
	return t, nil
}

func checkLiteral(text string) error {
	for _, r := range text {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', r == '-', r == '.', r == '_':
		case r == ']':
			return errors.New("a ] has no [ before it")
		default:
			return fmt.Errorf("a name cannot contain %q; use letters, digits, '-', '.' and '_'", r)
		}
	}
	return nil
}

func parseSpan(item string) (span, error) {
	bounds, step, stepped := strings.Cut(item, "/")
	first, last, ranged := strings.Cut(bounds, "-")
	if !ranged {
		last = first
	}
	if !stepped {
		step = "1"
	}
	var numbers [3]int64
	for i, digits := range []string{first, last, step} {
		if !isNumber(digits) || stepped && !ranged {
			return span{}, fmt.Errorf("%s is not a number or a range; write [7], [1-4] or [1-9/2]", quote(item))
		}
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || len(digits) > maxDigits {
			return span{}, fmt.Errorf("%s is too large; a number has at most %d digits", quote(digits), maxDigits)
		}
		numbers[i] = n
	}
	s := span{first: numbers[0], last: numbers[1], step: numbers[2], width: len(first)}
	switch {
	case s.first > s.last:
		return s, fmt.Errorf("the range %s is reversed; write %s-%s", bounds, last, first)
	case s.step == 0:
		return s, fmt.Errorf("the step of %s is zero; use 1 or more", item)
	case fmt.Sprintf("%0*d", s.width, s.last) != last:
		// 01-100 passes: Slurm writes n01 to n100 that way.
		width := max(len(first), len(last))
		return s, fmt.Errorf("the ends of %s are padded differently; write %d-%d or %0*d-%0*d",
			bounds, s.first, s.last, width, s.first, width, s.last)
	}
	return s, nil
}
