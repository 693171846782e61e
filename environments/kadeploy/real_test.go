//go:build descriptions

package kadeploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestRealDescriptions reads those of github.com/grid5000/g5k-api (spec/fixtures), which are not part of this repository.
func TestRealDescriptions(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("KADEPLOY_DESCRIPTIONS"), "*.json"))
	if len(files) == 0 {
		t.Fatal("set KADEPLOY_DESCRIPTIONS to a directory of Grid'5000's descriptions")
	}
	for _, name := range files {
		data, _ := os.ReadFile(name)
		var originals []struct{ OS string }
		all, err := Convert(data)
		if err != nil || json.Unmarshal(data, &originals) != nil || len(all) != len(originals) {
			t.Fatalf("%s gave %d of %d: %v", name, len(all), len(originals), err)
		}
		for i, e := range all {
			if originals[i].OS == "linux" {
				evaluate(t, e)
			} else if !strings.Contains(e.Refusal, "Xen") {
				t.Errorf("%+v", e)
			}
		}
	}
}
