package hclfile

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/zclconf/go-cty/cty"
)

// Decoder evaluates a file's attributes and collects the problems, so that one
// run reports several.
type Decoder struct {
	file   *File
	ctx    *hcl.EvalContext
	budget budget
	diags  hcl.Diagnostics
}

// Decode checks the file's structure and returns it as T, a struct with gohcl
// tags. Attributes should be *hcl.Attribute, for a Decoder to evaluate.
func Decode[T any](f *File) (*T, error) {
	var body T
	if diags := gohcl.DecodeBody(f.hcl.Body, nil, &body); diags.HasErrors() {
		return nil, f.newError(diags)
	}
	return &body, nil
}

// NewDecoder returns a decoder whose expressions see vars as var.NAME.
// With nil, they have no var at all.
func (f *File) NewDecoder(vars map[string]cty.Value) *Decoder {
	d := &Decoder{file: f, budget: maxComputed}
	d.ctx = &hcl.EvalContext{Functions: functions(&d.budget)}
	if vars != nil {
		d.ctx.Variables = map[string]cty.Value{"var": cty.ObjectVal(vars)}
	}
	return d
}

// Report records a problem. The detail gives the cause and the fix.
func (d *Decoder) Report(at hcl.Range, summary, detail string) {
	d.diags = append(d.diags, problem(at, summary, detail)...)
}

// Err returns the problems so far as an *Error, or nil.
func (d *Decoder) Err() error {
	if !d.diags.HasErrors() {
		return nil
	}
	return d.file.newError(d.diags)
}

// Optional evaluates an attribute, which is nil if the file leaves it out.
func (d *Decoder) Optional(attr *hcl.Attribute) Value {
	if attr == nil {
		return Value{decoder: d, value: cty.NullVal(cty.DynamicPseudoType)}
	}
	v := Value{Range: attr.Expr.Range(), decoder: d, name: attr.Name, expr: attr.Expr, value: cty.DynamicVal}
	if !v.Check(d.afford(attr.Expr)) {
		return v
	}
	value, diags := attr.Expr.Value(d.ctx)
	d.diags = append(d.diags, diags...)
	if !diags.HasErrors() {
		v.value = value
	}
	return v
}

// Required is Optional for an attribute that the block must have. The example
// shows how to write it.
func (d *Decoder) Required(attr *hcl.Attribute, block hcl.Range, example string) Value {
	v := d.Optional(attr)
	if !v.IsSet() {
		d.Report(block, "Missing argument", "this block needs a line such as "+example)
	}
	return v
}
