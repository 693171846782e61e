package hclfile

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const maxDepth = 200

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// 1e999999999 is a valid number that takes a gigabyte to print.
var modestNumber = regexp.MustCompile(`^[0-9.]{1,64}([eE][+-]?[0-9]{1,2})?$`)

// A level is one open bracket, quote or template sequence.
type level struct {
	closer      hclsyntax.TokenType
	newlineEnds bool // whether a newline ends an expression here
	operators   int  // in the current expression
}

// checkTokens refuses what would make HCL's recursive parser or evaluator
// overflow the stack, which Go cannot recover from. Chains of operators recurse
// just as brackets do, so both count as depth.
func checkTokens(tokens hclsyntax.Tokens) hcl.Diagnostics {
	levels := []level{{closer: hclsyntax.TokenNil, newlineEnds: true}}
	depth := 0
	for _, t := range tokens {
		top := &levels[len(levels)-1]
		switch {
		case t.Type == top.closer:
			depth -= 1 + top.operators
			levels = levels[:len(levels)-1]
		case t.Type == hclsyntax.TokenComma, top.newlineEnds && endsLine(t):
			depth -= top.operators
			top.operators = 0
		case t.Type == hclsyntax.TokenIdent && string(t.Bytes) == "for":
			top.newlineEnds = false
		case t.Type == hclsyntax.TokenNumberLit && !modestNumber.Match(t.Bytes):
			return problem(t.Range, "Invalid number", "the number is too large or malformed; if it is text, put it in quotes")
		case chains(t.Type):
			top.operators++
			depth++
		}
		if closer, ok := closers[t.Type]; ok {
			levels = append(levels, level{closer: closer, newlineEnds: t.Type == hclsyntax.TokenOBrace})
			depth++
		}
		if depth > maxDepth {
			return problem(t.Range, "Nested too deeply",
				fmt.Sprintf("more than %d brackets and operators are open here; simplify the expression", maxDepth))
		}
	}
	return nil
}

func endsLine(t hclsyntax.Token) bool {
	return t.Type == hclsyntax.TokenNewline || t.Type == hclsyntax.TokenComment && bytes.HasSuffix(t.Bytes, []byte("\n"))
}

// chains reports whether repeating the token deepens the syntax tree.
func chains(t hclsyntax.TokenType) bool {
	switch t {
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr,
		hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot, hclsyntax.TokenOBrack,
		hclsyntax.TokenTemplateControl:
		return true
	}
	return false
}

func problem(at hcl.Range, summary, detail string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &at}}
}
