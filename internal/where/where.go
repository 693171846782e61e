// Package where picks nodes by their properties, with HCL expressions such as gpu != "none" && memory_gb >= 256.
package where

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/site"
)

const maxLength = 2000

// Properties are a node's strings, numbers and bools, by name.
type Properties map[string]cty.Value

// Of returns what the agent found in a node, if it ever ran there, overridden by what the site file says.
func Of(n *site.Node, hw *agentapi.Hardware) Properties {
	p := Properties{"name": cty.StringVal(n.Name)}
	if hw != nil {
		p["cpu_model"] = cty.StringVal(hw.CPUModel)
		p["cores"] = cty.NumberIntVal(int64(hw.Cores))
		p["memory_gb"] = cty.NumberIntVal(installed(hw.Memory) >> 30)
		p["arch"] = cty.StringVal(string(hw.Arch))
		p["gpu"] = cty.StringVal(cmp.Or(strings.Join(slices.Compact(slices.Sorted(slices.Values(hw.GPUs))), " "), "none"))
		var storage int64
		for _, d := range hw.Disks {
			storage += d.Size
		}
		for name, count := range map[string]int{"gpus": len(hw.GPUs), "infiniband": hw.InfiniBand, "interfaces": len(hw.MACs), "disks": len(hw.Disks), "disk_gb": int(storage / 1e9)} {
			p[name] = cty.NumberIntVal(int64(count))
		}
		if hw.Switch != "" {
			p["switch"], p["switch_port"] = cty.StringVal(hw.Switch), cty.StringVal(hw.Port)
		}
	}
	maps.Copy(p, n.Properties)
	return p
}

// installed rounds up to four significant bits, since Linux sees a few percent less memory than there is.
func installed(memory int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(memory))-4, 30)
	return (memory + step - 1) / step * step
}

// Text writes a property's value.
func Text(v cty.Value) string {
	switch v.Type() {
	case cty.Number:
		return v.AsBigFloat().Text('f', -1)
	case cty.Bool:
		return fmt.Sprint(v.True())
	}
	return v.AsString()
}

// CheckKnown refuses a property that no node has, which is likely a slip.
func CheckKnown(name string, nodes []Properties) error {
	known := map[string]bool{}
	for _, p := range nodes {
		if _, ok := p[name]; ok {
			return nil
		}
		for name := range p {
			known[name] = true
		}
	}
	return fault.Invalid.Errorf("no node has the property %q (text goes in double quotes); the properties are %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

// Filter returns the items for whose nodes the expression holds, or all if it is empty.
// It does not hold where it turns on a property that the node lacks.
func Filter[T any](text string, items []T, nodes []Properties) ([]T, error) {
	if text == "" {
		return items, nil
	}
	expr, err := parse(text)
	if err != nil {
		return nil, fault.Invalid.Errorf("--where: %w", err)
	}
	var names []string
	for _, v := range expr.Variables() {
		if err := CheckKnown(v.RootName(), nodes); err != nil {
			return nil, err
		}
		names = append(names, v.RootName())
	}
	matches := []T{}
	scope := &hcl.EvalContext{Variables: map[string]cty.Value{}}
	for i, p := range nodes {
		for _, name := range names {
			value, ok := p[name]
			if !ok {
				value = cty.DynamicVal
			}
			scope.Variables[name] = value
		}
		result, diags := expr.Value(scope)
		if diags.HasErrors() {
			return nil, fault.Invalid.Errorf("--where, for %s: %s", Text(p["name"]), diags[0].Detail)
		}
		if result.IsKnown() && result.Type() != cty.Bool {
			return nil, fault.Invalid.Errorf("--where: %q is neither true nor false; compare it with something", text)
		}
		if result.RawEquals(cty.True) {
			matches = append(matches, items[i])
		}
	}
	return matches, nil
}

func parse(text string) (hclsyntax.Expression, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("longer than %d bytes", maxLength)
	}
	expr, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, fmt.Errorf("%s at column %d of %q: %s", diags[0].Summary, diags[0].Subject.Start.Column, text, diags[0].Detail)
	}
	if !simple(expr) {
		return nil, errors.New(`use only properties, numbers, "text", true, false, comparisons and the operators !, && and ||`)
	}
	return expr, nil
}

// simple admits only what takes constant time, since the server evaluates this for any user.
func simple(expr hclsyntax.Expression) bool {
	switch e := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		return len(e.Traversal) == 1
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() != cty.Number {
			return true
		}
		exponent := e.Val.AsBigFloat().MantExp(nil)
		return exponent > -64 && exponent < 64
	case *hclsyntax.TemplateExpr:
		return e.IsStringLiteral()
	case *hclsyntax.ParenthesesExpr:
		return !isText(e.Expression) && simple(e.Expression)
	case *hclsyntax.UnaryOpExpr:
		return !isText(e.Val) && simple(e.Val)
	case *hclsyntax.BinaryOpExpr:
		equality := e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual
		// Elsewhere text would be converted to a number, of any size.
		return e.Op.Type == cty.Bool && (equality || !isText(e.LHS) && !isText(e.RHS)) && simple(e.LHS) && simple(e.RHS)
	}
	return false
}

func isText(expr hclsyntax.Expression) bool {
	_, ok := expr.(*hclsyntax.TemplateExpr)
	return ok
}
