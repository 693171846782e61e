package where

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/site"
)

func TestFilter(t *testing.T) {
	node := func(gpu string, memoryMiB int64) Properties {
		n := &site.Node{Name: "n"}
		if gpu != "" {
			n.Properties = map[string]cty.Value{"gpu": cty.StringVal(gpu)}
		}
		return Of(n, &agentapi.Hardware{Memory: memoryMiB << 20})
	}
	nodes := []Properties{node("A100", 257_500), node("none", 385_000), node("", 960)}
	for text, want := range map[string]string{
		`gpu != "none" && memory_gb >= 256`:  "[1]",
		`memory_gb == 384 || memory_gb == 1`: "[2 3]",
		`memory_gb < 2 || !(gpu == "A100")`:  "[2 3]",
		`gpu == A100`:                        `no node has the property "A100"`,
		`gpu = "A100"`:                       "column 5",
		`gpu`:                                "neither true nor false",
		`gpu > 3`:                            "a number is required",
		`memory_gb == 1e99999999`:            "use only",
		`memory_gb >= ("1e99999999")`:        "use only",
		`[for x in [1] : x] == [1]`:          "use only",
		strings.Repeat("(", 5000) + "true":   "longer than",
	} {
		got, err := Filter(text, []int{1, 2, 3}, nodes)
		if !strings.Contains(fmt.Sprint(got, err), want) {
			t.Errorf("%.50s: got %v, %v; want %s", text, got, err, want)
		}
	}
}
