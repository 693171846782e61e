package environments

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

var mpiStacks = []string{"openmpi", "mpich", "mvapich"}

type mpiBlock struct {
	Range hcl.Range      `hcl:",def_range"`
	Stack *hcl.Attribute `hcl:"stack"`
}

func (b *mpiBlock) decode(d *hclfile.Decoder, env *Environment) {
	stack, _ := d.Required(b.Stack, b.Range, `stack = "openmpi"`).Text(checkStack)
	env.Image.MPI, env.Settings.MPI = stack, stack
}

func checkStack(stack string) error {
	if !slices.Contains(mpiStacks, stack) {
		return fmt.Errorf("unknown MPI stack %.80q; use one of %s", stack, strings.Join(mpiStacks, ", "))
	}
	return nil
}
