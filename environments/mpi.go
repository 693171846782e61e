package environments

import (
	"fmt"
	"regexp"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/hclfile"
)

var (
	mpiStacks     = choices{"MPI stack", []string{"openmpi", "mpich", "mvapich"}}
	mpiTransports = choices{"MPI transport", []string{"auto", "tcp", "ib"}}
)

type mpiBlock struct {
	Range     hcl.Range      `hcl:",def_range"`
	Stack     *hcl.Attribute `hcl:"stack"`
	Prefix    *hcl.Attribute `hcl:"prefix"`
	Transport *hcl.Attribute `hcl:"transport"`
}

func (b *mpiBlock) decode(d *hclfile.Decoder, env *Environment) {
	s, stack, prefix := &env.Settings, d.Required(b.Stack, b.Range, `stack = "openmpi"`), d.Optional(b.Prefix)
	s.MPI, s.MPITransport = decodeChoice(stack, mpiStacks), decodeChoice(d.Optional(b.Transport), mpiTransports)
	if s.MPIPrefix, _ = prefix.Text(checkPrefix); prefix.IsSet() {
		return
	}
	if env.Image.MPI = s.MPI; s.MPI == "mvapich" && env.Image.Debian != "" {
		stack.Check(build.ErrNoMVAPICH)
	}
}

// It becomes part of PATH, in files that have no quoting.
var prefixPattern = regexp.MustCompile(`^(/[A-Za-z0-9._+@=-]+)+/?$`)

func checkPrefix(prefix string) error {
	if !prefixPattern.MatchString(prefix) {
		return fmt.Errorf(`%.80q cannot be an MPI prefix; give the absolute path, on the nodes, of the directory that has bin/mpirun, without spaces or colons`, prefix)
	}
	return nil
}
