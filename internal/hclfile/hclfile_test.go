package hclfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"
)

type testBody struct {
	A *hcl.Attribute `hcl:"a"`
}

// textOfA evaluates the attribute a as a string.
func textOfA(src string) (string, error) {
	f, err := Parse("test.hcl", []byte(src), MaxEnvironmentSize)
	if err != nil {
		return "", err
	}
	body, err := Decode[testBody](f)
	if err != nil {
		return "", err
	}
	d := f.NewDecoder(map[string]cty.Value{"big": cty.StringVal(strings.Repeat("x", 1<<20))})
	text, _ := d.Optional(body.A).Text()
	return text, d.Err()
}

func wantError(t *testing.T, src string, parts ...string) {
	t.Helper()
	_, err := textOfA(src)
	if _, ok := errors.AsType[*Error](err); !ok {
		t.Errorf("%.40q: got %v, want an *Error", src, err)
		return
	}
	message := err.Error()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("%.40q: no %q in:\n%s", src, part, message)
		}
	}
	if len(message) > 5000 || strings.Contains(message, "\x1b") {
		t.Errorf("%.40q: the message (%d bytes) is not fit for a terminal", src, len(message))
	}
}

func TestEncodingsAndLineEnds(t *testing.T) {
	const crlf = "a = <<-EOT\r\n  café\r\n  two\r\nEOT\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for _, src := range []string{crlf, "\ufeff" + crlf, utf16, strings.ReplaceAll(crlf, "\n", "")} {
		if got, err := textOfA(src); err != nil || got != "café\ntwo\n" {
			t.Errorf("%q: got %q, %v", src, got, err)
		}
	}
}

func TestErrorsShowTheSource(t *testing.T) {
	wantError(t, "\n\nb = 1\n", "test.hcl line 3", "3: b = 1")
	wantError(t, "# note\na =\n", "test.hcl line 2", "2: a =")
	wantError(t, "a = [\n"+strings.Repeat("1,\n", 10000)+"]", "1: a = [", "found a list")
	wantError(t, "a = [\"\x1b[2J\"]", "line 1")
	wantError(t, "a = \"caf\xe9\"", "encoding", "line 1")
	wantError(t, "\x7fELF\x00", "test.hcl is not text")
	wantError(t, strings.Repeat("#", MaxEnvironmentSize+1), "test.hcl is larger than 1 MiB")

	var many strings.Builder
	for i := range 25 {
		fmt.Fprintf(&many, "b%d = 1\n", i)
	}
	wantError(t, many.String(), "b0 = 1", "b9 = 1", "(and 15 more)")
}

func TestDeepNestingIsRefused(t *testing.T) {
	for _, unit := range []string{"[", "(", "{a=", `"${`, "!", "-", "1+", "a?b:", "a[b]", "a.*.", "[)", "f(1,"} {
		wantError(t, "a = "+strings.Repeat(unit, 5000), "Nested too deeply")
	}
	wantError(t, strings.Repeat("b {\n", 5000), "Nested too deeply")
	wantError(t, `a = "`+strings.Repeat("%{if true}", 5000)+`"`, "Nested too deeply")
	wantError(t, "a = ("+strings.Repeat("!\n", 5000), "Nested too deeply")
	wantError(t, "a = {for k in [] : k => "+strings.Repeat("!\n", 5000), "Nested too deeply")
}

func TestExpressions(t *testing.T) {
	for expr, want := range map[string]string{
		`join(",", concat(["a"], [for p in ["b", "c"] : upper(p)]))`: "a,B,C",
		`format("n%03d-%s", 7, lower("IB"))`:                         "n007-ib",
		`256 * 1024 * 1024`:                                          "268435456",
		`max(` + strings.Repeat("-1, ", 5000) + `2)`:                 "2",
	} {
		if got, err := textOfA("a = " + expr); err != nil || got != want {
			t.Errorf("%.60s = %q, %v; want %q", expr, got, err, want)
		}
	}
}

func TestExpressionsCannotFillMemory(t *testing.T) {
	list := "[" + strings.Repeat("1,", 100) + "]"
	for _, expr := range []string{
		`format("%99999999999s", "")`,
		`format("%.999999999f", 1)`,
		`format("` + strings.Repeat("%[1]s", 100) + `", var.big)`,
		`join(var.big, ` + list + `)`,
		`"` + strings.Repeat("${var.big}", 100) + `"`,
		`[for i in ` + list + ` : "${i}${var.big}"]`,
		`"%{for i in ` + list + `}${var.big}%{endfor}"`,
	} {
		wantError(t, "a = "+expr, "more than 16 MiB")
	}
	wantError(t, "a = [for i in [1] : [for j in [1] : j]]", "cannot contain another")
	wantError(t, "a = 1e999999999", "too large")
}
