package build

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/selinux"
	"github.com/deployer-hpc/deployer/images/tree"
)

// osRelease returns a field of os-release(5).
func osRelease(a *tree.Archive, field string) string {
	for line := range strings.Lines(cmp.Or(readText(a, "etc/os-release"), readText(a, "usr/lib/os-release"))) {
		if value, ok := strings.CutPrefix(line, field+"="); ok {
			return strings.Trim(value, "\"' \n")
		}
	}
	return ""
}

// platformLevels is what Enterprise Linux is compiled for. Its programs do not say.
var platformLevels = map[string]arch.Arch{"platform:el9": arch.X86v2, "platform:el10": arch.X86v3}

// recordArch notes what the tree needs of a node: what the recipe says, else what its parent did, else what it shows.
func (b *builder) recordArch() error {
	need := arch.OfProgram(bytes.NewReader([]byte(cmp.Or(readText(b.archive, "sbin/init"), readText(b.archive, "usr/sbin/init")))))
	if need == arch.X86 {
		need = cmp.Or(platformLevels[osRelease(b.archive, "PLATFORM_ID")], need)
	}
	stated := b.recipe.Arch
	if stated != "" && need != "" && stated.Family() != need.Family() {
		return fmt.Errorf("the image's programs are for %s, but its arch is %s; correct that, or use another source", need.Family(), stated)
	}
	// The family alone, as in a Kadeploy description, says nothing of the level.
	if stated == arch.X86 && need != "" {
		stated = ""
	}
	inherited, _ := b.archive.Lstat(tree.ArchLink)
	if need = cmp.Or(stated, arch.Arch(inherited.Link), need); need == "" {
		return nil
	}
	return b.archive.Put(symlink(tree.ArchLink, string(need)), nil)
}

// addLabels spares a system with SELinux from relabelling, and so rebooting, at its first start.
func addLabels(a *tree.Archive) error {
	policy := selinux.Load(func(name string) string { return readText(a, name) })
	if policy == nil {
		return nil
	}
	a.Remove(".autorelabel")
	return a.FillXattr(selinux.Attribute, func(e tree.Entry) (string, error) { return policy.Label(path.Join("/", e.Path), e.Type.Mode()) })
}
