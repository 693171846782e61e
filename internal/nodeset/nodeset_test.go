package nodeset

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestExpand(t *testing.T) {
	for expr, want := range map[string]string{
		"node-[1-4,7]":        "node-1 node-2 node-3 node-4 node-7",
		"c-[0-1]-[9-10]":      "c-0-9 c-0-10 c-1-9 c-1-10",
		"n[008-010].ib":       "n008.ib n009.ib n010.ib",
		"n[09-100/91]":        "n09 n100",
		"n[1,01,001]":         "n001 n01 n1",
		"n[1-9/4]":            "n1 n5 n9",
		"n1[0-1]":             "n10 n11",
		"n10, n2\tlogin\nn2,": "login n2 n10",
		"n[ 1, 3 ]":           "n1 n3",
		"n[1-4] ! n[2-3]":     "n1 n4",
		"n[1-4]&n[3-9]":       "n3 n4",
		"n[1-3]^n[3,4,4]":     "n1 n2 n4",
		"n[1-3]!n2,n2!n1":     "n2 n3",
	} {
		got, err := Expand(expr)
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("Expand(%q) = %v, %v; want %s", expr, got, err, want)
		}
	}
}

func TestOperatorsStayInTheirArgument(t *testing.T) {
	got, err := Expand("n1", "n[1-2]!n1", "n3!n3")
	if err != nil || !slices.Equal(got, []string{"n1", "n2"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestExpandErrors(t *testing.T) {
	for expr, want := range map[string]string{
		"":                        "names no nodes",
		" , ":                     "names no nodes",
		"n1!n1":                   "selects no nodes",
		"n[4-1]":                  "write 1-4",
		"n[1-010]":                "write 1-10 or 001-010",
		"n[001-10]":               "padded differently",
		"n[1-4":                   "not closed",
		"n[1[2]]":                 "not closed",
		"n1]":                     "has no [",
		"n[]":                     "not a number",
		"n[1-]":                   "not a number",
		"n[a-c]":                  "not a number",
		"n[1 2]":                  "not a number",
		"n[1/2]":                  "not a number",
		"n[1-4/0]":                "is zero",
		"n[99999999999999999999]": "too large",
		"!n1":                     "each side",
		"n1&":                     "each side",
		"n1!,n2":                  "each side",
		"n1,!n2":                  "each side",
		"n1 -oProxyCommand":       "cannot start with '-'",
		"..":                      "cannot start with '.'",
		"n1;ls":                   "cannot contain ';'",
		"nœud":                    "cannot contain 'œ'",
		"@gpu":                    "groups",
		strings.Repeat("n", 254):  "longer than 253",
	} {
		if got, err := Expand(expr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%q) = %v, %v; want an error with %q", expr, got, err, want)
		}
	}
}

func TestHugeSetsAreRefusedBeforeAllocating(t *testing.T) {
	for _, exprs := range [][]string{
		{"n[0-1000000]"},
		{"n[0-999999999999999999,0-999999999999999999]"},
		{"a[1-1000]b[1-1000]c[1-1000]"},
		{"a[1-600000],b[1-600000]"},
		{"a[1-600000]", "b[1-600000]"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Expand(exprs...)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), "more than 1000000 names") {
			t.Errorf("Expand(%q): %v", exprs, err)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
			t.Errorf("Expand(%q) allocated %d bytes", exprs, used)
		}
	}
}

func TestExpandInOrder(t *testing.T) {
	got, err := ExpandInOrder("n[7,1-3],a[2,1]b[1-2]!n2")
	if want := "n7 n1 n3 a2b1 a2b2 a1b1 a1b2"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
	if _, err := ExpandInOrder("n[1-4],n3"); err == nil || !strings.Contains(err.Error(), "n3 appears twice") {
		t.Errorf("a repeated name gave %v", err)
	}
}

func TestFold(t *testing.T) {
	for expr, want := range map[string]string{
		"n3 n1 n2 n7 login":     "login,n[1-3,7]",
		"n5":                    "n5",
		"n[1-128]":              "n[1-128]",
		"n[001-128]":            "n[001-128]",
		"n[01-100]":             "n[01-99,100]",
		"n9 n10 n09":            "n[9,09-10]",
		"compute-[0-1]-[0-107]": "compute-[0-1]-[0-107]",
		"r[1-3]n[1-4]!r2n4":     "r[1,3]n[1-4],r2n[1-3]",
		"r[1-2]c[1-2]n[1-2].ib": "r[1-2]c[1-2]n[1-2].ib",
	} {
		names, err := Expand(expr)
		if got := Fold(names); err != nil || got != want {
			t.Errorf("Fold(%s) = %q, %v; want %q", expr, got, err, want)
		}
	}
	if got := Fold(nil); got != "" {
		t.Errorf("Fold(nil) = %q", got)
	}
}

// Few letters and digits, so that names often fold together.
var (
	anyName  = rapid.StringMatching(`[ab]?[0129]{1,3}([-.x]([0129]{0,2}|9{17,20})){0,2}`)
	anyNames = rapid.SliceOfN(anyName, 1, 80)
)

func TestFoldRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := anyNames.Draw(t, "names")
		want := slices.Compact(slices.SortedFunc(slices.Values(names), Compare))
		folded := Fold(names)
		if got, err := Expand(folded); err != nil || !slices.Equal(got, want) {
			t.Fatalf("Expand(%q) = %v, %v; want %v", folded, got, err, want)
		}
		if _, err := ExpandInOrder(folded); err != nil {
			t.Fatal(err)
		}
	})
}

func TestOperatorsAreSetOperations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.IntRange(0, 20)
		left := rapid.SliceOfN(number, 1, 20).Draw(t, "left")
		right := rapid.SliceOfN(number, 1, 20).Draw(t, "right")
		operator := rapid.SampledFrom([]string{",", "!", "&", "^"}).Draw(t, "operator")
		var want []string
		for n := range 21 {
			l, r := slices.Contains(left, n), slices.Contains(right, n)
			if map[string]bool{",": l || r, "!": l && !r, "&": l && r, "^": l != r}[operator] {
				want = append(want, fmt.Sprint("n", n))
			}
		}
		expr := strings.ReplaceAll(fmt.Sprintf("n%v%sn%v", left, operator, right), " ", ",")
		if got, err := Expand(expr); (err != nil) != (want == nil) || !slices.Equal(got, want) {
			t.Fatalf("Expand(%q) = %v, %v; want %v", expr, got, err, want)
		}
	})
}

func TestCompareIsATotalOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := slices.Compact(slices.SortedFunc(slices.Values(anyNames.Draw(t, "names")), Compare))
		for i, a := range names {
			for _, b := range names[i+1:] {
				if Compare(a, b) >= 0 || Compare(b, a) <= 0 {
					t.Fatalf("%q sorts before %q, but does not compare so", a, b)
				}
			}
		}
	})
}
