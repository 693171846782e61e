package build

import (
	"errors"
	"fmt"
	"slices"

	"github.com/deployer-hpc/deployer/images/build/apt"
)

// packages returns all that the recipe asks for, by their Debian names.
func (r Recipe) packages() ([]string, error) {
	names := slices.Clone(r.Packages)
	if r.Kernel != "" {
		names = append(names, r.Kernel)
	}
	switch r.MPI {
	case "":
	case "openmpi":
		names = append(names, "openmpi-bin", "libopenmpi-dev")
	case "mpich":
		names = append(names, "mpich", "libmpich-dev")
	case "mvapich":
		return nil, errors.New(`there is no Debian package of MVAPICH; use the stack "openmpi" or "mpich", or build MVAPICH in a run step`)
	default:
		return nil, fmt.Errorf(`unknown MPI stack %q; use "openmpi" or "mpich"`, r.MPI)
	}
	return names, apt.CheckPackages(names)
}
