package environments

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

type imageBlock struct {
	Range    hcl.Range      `hcl:",def_range"`
	Debian   *hcl.Attribute `hcl:"debian"`
	Tarball  *hcl.Attribute `hcl:"tarball"`
	OCI      *hcl.Attribute `hcl:"oci"`
	From     *hcl.Attribute `hcl:"from"`
	Packages *hcl.Attribute `hcl:"packages"`
	Run      *hcl.Attribute `hcl:"run"`
}

func (b *imageBlock) decode(d *hclfile.Decoder, env *Environment) {
	b.decodeSource(d, env)
	env.Image.Packages = d.Optional(b.Packages).Texts(checkPackage)
	env.Image.Run = d.Optional(b.Run).Texts(checkCommand)
}

func (b *imageBlock) decodeSource(d *hclfile.Decoder, env *Environment) {
	for _, attr := range []*hcl.Attribute{b.OCI, b.From} {
		if d.Optional(attr).IsSet() {
			d.Report(attr.Range, "Unsupported image source",
				fmt.Sprintf("this version supports debian and tarball; replace %s with one of them", attr.Name))
			return
		}
	}
	switch debian, tarball := d.Optional(b.Debian), d.Optional(b.Tarball); {
	case debian.IsSet() && tarball.IsSet():
		d.Report(tarball.Range, "Two image sources", "an image has exactly one source; remove debian or tarball")
	case debian.IsSet():
		env.Image.Debian, _ = debian.Text(checkSuite)
	case tarball.IsSet():
		env.Image.Tarball, _ = tarball.Path()
	default:
		d.Report(b.Range, "Missing image source", `add debian = "trixie" or tarball = "rootfs.tar"`)
	}
}

// Both become arguments of package managers, where a leading '-' is an option,
// a trailing one means "remove", and commas, spaces and slashes separate things.
var (
	suitePattern   = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)
	packagePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9+._-]{0,127}(:[a-z0-9]+)?(=[0-9][A-Za-z0-9+.:~_-]{0,127})?$`)
)

func checkSuite(suite string) error {
	if !suitePattern.MatchString(suite) {
		return fmt.Errorf(`%.80q is not the name of a Debian suite; use a code name such as "trixie"`, suite)
	}
	return nil
}

func checkPackage(name string) error {
	if !packagePattern.MatchString(name) || strings.HasSuffix(name, "-") {
		return fmt.Errorf(`%.80q is not a package name; give one NAME, NAME:ARCH or NAME=VERSION in each string`, name)
	}
	return nil
}

func checkCommand(command string) error {
	if strings.TrimSpace(command) == "" {
		return errors.New("a command is empty; remove it")
	}
	if strings.ContainsRune(command, 0) {
		return errors.New("a command contains a NUL character; remove it")
	}
	return nil
}
