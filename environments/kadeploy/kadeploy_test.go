package kadeploy

import (
	"encoding/json"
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
