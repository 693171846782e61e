package kadeploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/environments"
)

func evaluate(t rapid.TB, e Environment) *environments.Environment {
	file, err := environments.Parse(e.Name+".hcl", []byte(e.HCL))
	if err != nil {
		t.Fatal(err)
	}
	env, err := file.Evaluate(nil)
	if err != nil {
		t.Fatal(err)
	}
	return env
}

// TestRealDescriptions reads those of github.com/grid5000/g5k-api (spec/fixtures), which are not part of this repository.
func TestRealDescriptions(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("KADEPLOY_DESCRIPTIONS"), "*.json"))
	if len(files) == 0 {
		t.Skip("set KADEPLOY_DESCRIPTIONS to a directory of Grid'5000's descriptions")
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

func TestTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune(`ab${}%"\/#é😀:-`)))
		name, description, file := "n"+text.Draw(t, "name"), text.Draw(t, "description"), "/x"+strings.ReplaceAll(text.Draw(t, "file"), "/", "")
		type image struct {
			File string `json:"file"`
		}
		data, _ := json.Marshal(struct {
			Name        string `json:"name"`
			Description string `json:"description"`
			Image       image  `json:"image"`
		}{name, description, image{file}})
		all, err := Convert(data)
		if err != nil || all[0].Refusal != "" {
			t.Fatal(all, err)
		}
		if env := evaluate(t, all[0]); env.Description != description || env.Image.Tarball != file {
			t.Fatalf("%s became\n%s", data, all[0].HCL)
		}
	})
}
