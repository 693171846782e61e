package build

import (
	"errors"

	"github.com/deployer-hpc/deployer/images/tree"
)

// keptDir is where the package manager has its indexes and packages, in a build that keeps them or is given them.
const keptDir = "var/cache/deployer"

// The options that have each package manager use keptDir. mmdebstrap has it copied, since it knows only apt's own places.
var (
	aptKeeps = []string{"--option=Dir::State::lists=/" + keptDir + "/lists", "--option=Dir::Cache::archives=/" + keptDir + "/archives"}
	dnfKeeps = []string{"--setopt=cachedir=/" + keptDir, "--setopt=keepcache=1"}

	mmdebstrapKeeps  = []string{"--skip=essential/unlink", `--customize-hook=cd "$1"; cp -a var/lib/apt/lists var/cache/apt/archives ` + keptDir}
	mmdebstrapReuses = []string{"--skip=update", `--setup-hook=cd "$1"; cp -a ` + keptDir + "/lists var/lib/apt; cp -a " + keptDir + "/archives var/cache/apt"}
)

func (o Options) keeps() bool { return o.Keep != nil || o.Kept != nil }

// lendKept fills keptDir.
func (o Options) lendKept(a *tree.Archive) (err error) {
	if !o.keeps() {
		return nil
	}
	kept := o.Kept
	if kept == nil {
		kept = tree.NewArchive()
		for _, name := range []string{"lists/partial", "archives/partial"} {
			err = errors.Join(err, kept.Put(tree.Entry{Path: name, Type: tree.Dir, Mode: 0o755}, nil))
		}
	}
	return errors.Join(err, a.Attach(keptDir, kept))
}

// takeKept leaves no trace of keptDir.
func (o Options) takeKept(a *tree.Archive) (err error) {
	if !o.keeps() {
		return nil
	}
	if kept := a.Detach(keptDir); o.Keep != nil {
		_, err = kept.WriteTo(o.Keep)
	}
	return err
}
