package hclfile

import (
	"regexp"
	"strconv"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions are pure, and either return about as much as they were given or
// pay for the difference.
func functions(b *budget) map[string]function.Function {
	return map[string]function.Function{
		"concat":    stdlib.ConcatFunc,
		"contains":  stdlib.ContainsFunc,
		"flatten":   stdlib.FlattenFunc,
		"format":    metered(stdlib.FormatFunc, b, formatCost),
		"join":      metered(stdlib.JoinFunc, b, joinCost),
		"lower":     stdlib.LowerFunc,
		"max":       stdlib.MaxFunc,
		"merge":     stdlib.MergeFunc,
		"min":       stdlib.MinFunc,
		"trimspace": stdlib.TrimSpaceFunc,
		"upper":     stdlib.UpperFunc,
	}
}

func metered(f function.Function, b *budget, cost func([]cty.Value) int) function.Function {
	return function.New(&function.Spec{
		Params:   f.Params(),
		VarParam: f.VarParam(),
		Type:     f.ReturnTypeForValues,
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if err := b.spend(cost(args)); err != nil {
				return cty.NilVal, err
			}
			return f.Call(args)
		},
	})
}

// joinCost is that of the separators.
func joinCost(args []cty.Value) int {
	items := 0
	for _, list := range args[1:] {
		items += list.LengthInt()
	}
	return items * size(args[0])
}

var formatVerb = regexp.MustCompile(`%[-+# 0]*([0-9]*)\.?([0-9]*)`)

// formatCost allows for each verb's width and precision, and for %[1]s, with
// which every verb can repeat the largest argument.
func formatCost(args []cty.Value) int {
	largest := 0
	for _, arg := range args[1:] {
		largest = max(largest, size(arg))
	}
	total := 0
	for _, verb := range formatVerb.FindAllStringSubmatch(args[0].AsString(), -1) {
		total += largest
		for _, digits := range verb[1:] {
			// No digits give 0, and too many give the largest int32.
			n, _ := strconv.ParseInt(digits, 10, 32)
			total += int(n)
		}
	}
	return total
}
