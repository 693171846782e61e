package hclfile

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Value is an evaluated attribute, or an item of one, with its position.
// A getter returns false if the value is unset or invalid, and in the second
// case the problem has been reported to the decoder.
type Value struct {
	Range hcl.Range

	decoder *Decoder
	name    string
	expr    hcl.Expression // nil for an item of a computed collection
	value   cty.Value      // unknown if evaluating it failed
}

// Entry is one item of a map.
type Entry struct {
	Key   string
	Value Value
}

// IsSet reports whether the file gives a value other than null.
func (v Value) IsSet() bool { return !v.value.IsNull() }

// IsList reports whether the value is a list.
func (v Value) IsList() bool {
	t := v.value.Type()
	return t.IsTupleType() || t.IsListType()
}

// Check reports err, if there is one, at the value's position, and returns
// whether all is well.
func (v Value) Check(err error) bool {
	if err != nil {
		v.decoder.Report(v.Range, "Invalid "+v.name, err.Error())
	}
	return err == nil
}

// Raw returns the value with the type that the file gave it.
func (v Value) Raw() (cty.Value, bool) {
	return v.value, v.IsSet() && v.value.IsWhollyKnown()
}

// Text returns a string that passes the checks.
func (v Value) Text(checks ...func(string) error) (string, bool) {
	value, ok := v.as(cty.String, "a string in quotes")
	if !ok {
		return "", false
	}
	for _, check := range checks {
		if !v.Check(check(value.AsString())) {
			return "", false
		}
	}
	return value.AsString(), true
}

// Int returns a whole number that passes the check.
func (v Value) Int(check func(int) error) (int, bool) {
	value, ok := v.as(cty.Number, "a whole number")
	if !ok {
		return 0, false
	}
	n, accuracy := value.AsBigFloat().Int64()
	if accuracy != big.Exact {
		return 0, v.Check(errors.New("expected a whole number of ordinary size"))
	}
	if !v.Check(check(int(n))) {
		return 0, false
	}
	return int(n), true
}

// Bool returns true or false, or nil if the value is neither.
func (v Value) Bool() *bool {
	if value, ok := v.as(cty.Bool, "true or false"); ok {
		return new(value.True())
	}
	return nil
}

// Parsed reads a string with parse, and reports its error at the string.
func Parsed[T any](v Value, parse func(string) (T, error)) (result T, ok bool) {
	text, ok := v.Text()
	if !ok {
		return result, false
	}
	result, err := parse(text)
	return result, v.Check(err)
}

// List returns the items of a list.
func (v Value) List() ([]Value, bool) {
	value, ok := v.Raw()
	if !ok {
		return nil, false
	}
	if !v.IsList() {
		return nil, v.Check(v.mismatch(`a list in brackets, such as ["a", "b"]`))
	}
	var exprs []hcl.Expression
	if v.expr != nil {
		// This fails for a computed list, whose items take the list's position.
		exprs, _ = hcl.ExprList(v.expr)
	}
	items := make([]Value, value.LengthInt())
	for i, item := range value.AsValueSlice() {
		var expr hcl.Expression
		if i < len(exprs) {
			expr = exprs[i]
		}
		items[i] = v.item(item, expr)
	}
	return items, true
}

// Texts returns the strings of a list that pass the check.
func (v Value) Texts(check func(string) error) []string {
	var texts []string
	items, _ := v.List()
	for _, item := range items {
		if text, ok := item.Text(check); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// Map returns the entries of a map, sorted by key, without those set to null.
func (v Value) Map() []Entry {
	value, ok := v.Raw()
	if !ok {
		return nil
	}
	if t := value.Type(); !t.IsObjectType() && !t.IsMapType() {
		v.Check(v.mismatch(`a map in braces, such as { "key" = "value" }`))
		return nil
	}
	exprs := v.entryExprs()
	values := value.AsValueMap()
	var entries []Entry
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !values[key].IsNull() {
			entries = append(entries, Entry{Key: key, Value: v.item(values[key], exprs[key])})
		}
	}
	return entries
}

// entryExprs finds the entries of a map that is written out, and reports
// repeated keys, of which HCL would silently keep the last.
func (v Value) entryExprs() map[string]hcl.Expression {
	if v.expr == nil {
		return nil
	}
	pairs, _ := hcl.ExprMap(v.expr)
	exprs := map[string]hcl.Expression{}
	for _, pair := range pairs {
		key, diags := pair.Key.Value(v.decoder.ctx)
		if diags.HasErrors() || key.Type() != cty.String {
			continue
		}
		if earlier, ok := exprs[key.AsString()]; ok {
			v.decoder.Report(pair.Key.Range(), "Duplicate key",
				fmt.Sprintf("%q is already set at %s; remove one", key.AsString(), Where(earlier.Range())))
		}
		exprs[key.AsString()] = pair.Value
	}
	return exprs
}

func (v Value) item(value cty.Value, expr hcl.Expression) Value {
	v.value, v.expr = value, expr
	if expr != nil {
		v.Range = expr.Range()
	}
	if value.IsNull() {
		v.Check(errors.New("an item of the list is null; remove it"))
		v.value = cty.DynamicVal
	}
	return v
}

func (v Value) as(t cty.Type, expected string) (cty.Value, bool) {
	value, ok := v.Raw()
	if !ok {
		return value, false
	}
	value, err := convert.Convert(value, t)
	if err != nil {
		return value, v.Check(v.mismatch(expected))
	}
	return value, true
}

func (v Value) mismatch(expected string) error {
	found := "a map"
	switch t := v.value.Type(); {
	case t == cty.String:
		found = fmt.Sprintf("the string %.60q", v.value.AsString())
	case t.IsPrimitiveType():
		found = "a " + t.FriendlyName()
	case v.IsList():
		found = "a list"
	}
	return fmt.Errorf("expected %s, but found %s", expected, found)
}
