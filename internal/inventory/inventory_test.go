package inventory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/site"
)

const clean = "name,mac,ip,bmc,rack\nn1,52:54:00:00:00:01 52:54:00:00:00:02,192.0.2.11,198.51.100.1,7\n"

func TestSpreadsheets(t *testing.T) {
	want, err := ReadCSV([]byte(clean))
	if err != nil || len(want[0].MACs) != 2 {
		t.Fatal(want, err)
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		"sep=;\nOur rack;;;\n;;;\nHost Name;MAC 1;MAC 2; IP address ;BMC IP;Rack;\nn1;52:54:00:00:00:01;52:54:00:00:00:02;192.0.2.11; 198.51.100.1;7;\n;;;\n",
		strings.ReplaceAll(clean, ",", "\t"),
	} {
		if got, err := ReadCSV([]byte(text)); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                             "no row has the headings",
		clean + "n2,,192.0.2.2":        "line 3: it has no mac",
		clean + "a,b,c,d,1,5":          `"5" has no heading`,
		"name,mac,ip,bmc,Host":         "two columns",
		"name,mac,ip,bmc,BMC password": "everyone can read",
	} {
		if _, err := ReadCSV([]byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestEdit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "site.hcl")
	const start = "# mine\nnetwork \"p\" {\n interface = \"eth0\"\n subnet = \"192.0.2.0/24\"\n}"
	rapid.Check(t, func(t *rapid.T) {
		machines, _ := ReadCSV([]byte(clean))
		note := "x" + rapid.StringOf(rapid.RuneFrom([]rune("a${}%\"\\\n#é"))).Draw(t, "note")
		machines[0].Properties["note"] = note
		add := func(text string) (string, error) {
			return text + "\n" + Blocks(machines, api.Login{Protocol: "ipmi", Username: "admin", PasswordFile: path}), nil
		}
		if err := errors.Join(os.WriteFile(path, []byte(start), 0o600), Edit(path, add)); err != nil {
			t.Fatal(err)
		}
		if err := Edit(path, add); !strings.Contains(fmt.Sprint(err), "Duplicate node") {
			t.Fatal(err)
		}
		s, err := site.Load(path)
		if err != nil || s.Nodes[0].Properties["note"].AsString() != note || s.Nodes[0].Properties["rack"].AsBigFloat().String() != "7" {
			t.Fatal(s, err)
		}
		err = Edit(path, func(text string) (string, error) {
			return ReplaceMACs(text, s.Nodes[0].MACs, []string{"52:54:00:00:00:09", "52:54:00:00:00:02"})
		})
		if s, _ := site.Load(path); err != nil || fmt.Sprint(s.Nodes[0].MACs) != "[52:54:00:00:00:09 52:54:00:00:00:02]" {
			t.Fatal(s, err)
		}
	})
}
