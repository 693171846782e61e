package inventory

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/deployer-hpc/deployer/api"
)

func FuzzCellsStayText(f *testing.F) {
	f.Add("Name;MAC;IP;BMC;Rack\r\n\"a\"\"}${x}\";02:00:00:00:00:01;192.0.2.1;192.0.2.2;%{if}\n")
	f.Fuzz(func(t *testing.T, text string) {
		machines, err := ReadCSV([]byte(text))
		if err != nil {
			return
		}
		file, problems := hclsyntax.ParseConfig([]byte(Blocks(machines, api.Login{})), "", hcl.InitialPos)
		if problems.HasErrors() || len(file.Body.(*hclsyntax.Body).Blocks) != len(machines) {
			t.Errorf("%v in\n%s", problems, file.Bytes)
		}
	})
}
