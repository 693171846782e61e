package hclfile

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const maxComputed = 16 << 20

// A budget is the bytes that variables, loops and functions may still add to
// what the file spells out. It is charged an upper bound before the work is done.
type budget int

func (b *budget) spend(bytes int) error {
	if bytes > int(*b) {
		return fmt.Errorf("the file's expressions could produce more than %d MiB; simplify them", maxComputed>>20)
	}
	*b -= budget(bytes)
	return nil
}

// afford charges for an expression's variables and loops.
func (d *Decoder) afford(expr hcl.Expression) error {
	cost := d.variableBytes(expr)
	if node, ok := expr.(hclsyntax.Node); ok {
		for _, loop := range loops(node) {
			if len(loops(loop)) > 1 {
				return errors.New("a for expression cannot contain another; write one of the lists out")
			}
			// Every item takes at least a byte of the collection.
			items := d.weight(loop.CollExpr)
			cost += min(items*(d.weight(loop)-items), maxComputed+1)
		}
	}
	return d.budget.spend(cost)
}

func loops(root hclsyntax.Node) []*hclsyntax.ForExpr {
	var found []*hclsyntax.ForExpr
	// VisitAll returns only the diagnostics of this function, which has none.
	_ = hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		if loop, ok := node.(*hclsyntax.ForExpr); ok {
			found = append(found, loop)
		}
		return nil
	})
	return found
}

// weight is the size of an expression with its variables written out.
func (d *Decoder) weight(expr hcl.Expression) int {
	r := expr.Range()
	return min(r.End.Byte-r.Start.Byte+d.variableBytes(expr), 1<<30)
}

func (d *Decoder) variableBytes(expr hcl.Expression) int {
	if d.ctx.Variables == nil {
		return 0
	}
	total := 0
	for _, reference := range expr.Variables() {
		// Evaluation reports the references that fail.
		if value, diags := reference.TraverseAbs(d.ctx); !diags.HasErrors() {
			total += size(value)
		}
		if total > maxComputed {
			break
		}
	}
	return total
}

func size(value cty.Value) int {
	total := 8
	switch {
	case value.IsNull() || !value.IsKnown():
	case value.Type() == cty.String:
		total += len(value.AsString())
	case value.CanIterateElements():
		for _, item := range value.Elements() {
			total += size(item)
		}
	}
	return total
}
