package environments

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Variable describes a value that --var can set.
type Variable struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required"`
	Default     string `json:"default,omitempty"` // as --var would take it; empty for null
}

type variable struct {
	Variable
	position hcl.Range
	value    cty.Value // the default, or a null; its type is the variable's
}

type variableBlock struct {
	Name        string         `hcl:"name,label"`
	Range       hcl.Range      `hcl:",def_range"`
	Description *hcl.Attribute `hcl:"description"`
	Type        *hcl.Attribute `hcl:"type"`
	Default     *hcl.Attribute `hcl:"default"`
}

var listType = cty.List(cty.String)

// Variables returns the file's variables in the order written.
func (f *File) Variables() []Variable {
	var all []Variable
	for _, v := range f.variables {
		all = append(all, v.Variable)
	}
	return all
}

func decodeVariables(d *hclfile.Decoder, blocks []variableBlock) []variable {
	var variables []variable
	declared := map[string]hcl.Range{}
	for _, b := range blocks {
		if !hclsyntax.ValidIdentifier(b.Name) {
			d.Report(b.Range, "Invalid variable name", "use letters, digits, '_' and '-', starting with a letter")
		}
		if earlier, ok := declared[b.Name]; ok {
			d.Report(b.Range, "Duplicate variable",
				fmt.Sprintf("%q is already declared at %s; remove one", b.Name, hclfile.Where(earlier)))
		}
		declared[b.Name] = b.Range
		variables = append(variables, b.decode(d))
	}
	return variables
}

func (b variableBlock) decode(d *hclfile.Decoder) variable {
	v := variable{
		Name: b.Name, Description: decodeDescription(d.Optional(b.Description)), Required: b.Default == nil,
		position: b.Range,
	}
	given := d.Optional(b.Default)
	value, hasDefault := given.Raw()
	t := cty.String
	switch {
	case b.Type != nil:
		declared, diags := typeexpr.Type(b.Type.Expr)
		if diags.HasErrors() || !declared.IsPrimitiveType() && !declared.Equals(listType) {
			d.Report(b.Type.Range, "Invalid type", "write string, number, bool or list(string), without quotes")
			return v
		}
		t = declared
	case given.IsList():
		t = listType
	case value.Type().IsPrimitiveType():
		t = value.Type()
	}
	v.value = cty.NullVal(t)
	if !hasDefault {
		return v
	}
	value, err := convert.Convert(value, t)
	if err != nil {
		given.Check(fmt.Errorf("the default is not a %s; a variable is a string, number, bool or list(string)", typeexpr.TypeString(t)))
		return v
	}
	v.value = value
	v.Default, err = formatValue(value)
	given.Check(err)
	return v
}

// bind returns the value of every variable.
func (f *File) bind(given map[string]string) (map[string]cty.Value, error) {
	d := f.source.NewDecoder(nil)
	values := map[string]cty.Value{}
	for _, v := range f.variables {
		values[v.Name] = v.value
		if text, ok := given[v.Name]; ok {
			value, err := parseValue(text, v.value.Type())
			if err != nil {
				d.Report(v.position, "Invalid value for variable", fmt.Sprintf("--var %s=%.60q: %v", v.Name, text, err))
			}
			values[v.Name] = value
		} else if v.Required {
			d.Report(v.position, "Missing variable", fmt.Sprintf("%q has no default; set it with --var %s=VALUE", v.Name, v.Name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, ok := values[name]; ok {
			continue
		}
		known := "it has none, so leave out --var"
		if len(values) > 0 {
			known = "its variables are: " + strings.Join(slices.Sorted(maps.Keys(values)), ", ")
		}
		d.Report(f.environment.Range, "Unknown variable", fmt.Sprintf("%s has no variable %q; %s", f.Name(), name, known))
	}
	return values, d.Err()
}

var decimal = regexp.MustCompile(`^[+-]?[0-9]{1,30}(\.[0-9]{1,30})?$`)

func parseValue(text string, t cty.Type) (cty.Value, error) {
	if !utf8.ValidString(text) {
		return cty.NilVal, errors.New("expected UTF-8 text")
	}
	trimmed := strings.TrimSpace(text)
	switch t {
	case cty.String:
		return cty.StringVal(text), nil
	case cty.Number:
		if !decimal.MatchString(trimmed) {
			return cty.NilVal, errors.New("expected a number, such as 9000")
		}
		return cty.ParseNumberVal(trimmed)
	case cty.Bool:
		b, err := strconv.ParseBool(trimmed)
		if err != nil {
			return cty.NilVal, errors.New("expected true or false")
		}
		return cty.BoolVal(b), nil
	}
	return parseList(trimmed)
}

// parseList reads a,b or, for items that contain commas, ["a,b", "c"].
func parseList(text string) (cty.Value, error) {
	var items []string
	if strings.HasPrefix(text, "[") {
		if json.Unmarshal([]byte(text), &items) != nil {
			return cty.NilVal, errors.New(`expected a list, such as a,b or ["a", "b"]`)
		}
	} else if text != "" {
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, strings.TrimSpace(item))
		}
	}
	if len(items) == 0 {
		return cty.ListValEmpty(cty.String), nil
	}
	values := make([]cty.Value, len(items))
	for i, item := range items {
		values[i] = cty.StringVal(item)
	}
	return cty.ListVal(values), nil
}

func formatValue(value cty.Value) (string, error) {
	if value.Type() == cty.String {
		return value.AsString(), nil
	}
	text, err := ctyjson.Marshal(value, value.Type())
	return string(text), err
}
