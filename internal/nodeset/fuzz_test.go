package nodeset

import (
	"slices"
	"strings"
	"testing"
)

func FuzzSets(f *testing.F) {
	for _, seed := range []string{"n[1-4]!n2", "c-[0-1]-[08-10/2],a b^a&c", "n1 slots=4\r\nn2:2 # x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ReadFile(strings.NewReader(text))
		names, err := Expand(text)
		if err != nil || len(names) == 0 {
			return
		}
		if again, err := Expand(Fold(names)); err != nil || !slices.Equal(names, again) {
			t.Errorf("%q folds to %.200q: %v", text, Fold(names), err)
		}
	})
}
