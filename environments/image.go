package environments

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/hclfile"
)

type imageBlock struct {
	Range    hcl.Range      `hcl:",def_range"`
	Debian   *hcl.Attribute `hcl:"debian"`
	Tarball  *hcl.Attribute `hcl:"tarball"`
	OCI      *hcl.Attribute `hcl:"oci"`
	From     *hcl.Attribute `hcl:"from"`
	Checksum *hcl.Attribute `hcl:"checksum"`
	Arch     *hcl.Attribute `hcl:"arch"`
	Files    []fileBlock    `hcl:"file,block"`
	Packages *hcl.Attribute `hcl:"packages"`
	Run      *hcl.Attribute `hcl:"run"`
}

func (b *imageBlock) decode(d *hclfile.Decoder, env *Environment) {
	b.decodeSource(d, env)
	env.Image.Packages = d.Optional(b.Packages).Texts(checkPackage)
	env.Image.Arch, _ = hclfile.Parsed(d.Optional(b.Arch), arch.Parse)
	env.Image.Files = decodeFiles(d, b.Files)
	env.Image.Run = d.Optional(b.Run).Texts(checkCommand)
}

func (b *imageBlock) decodeSource(d *hclfile.Decoder, env *Environment) {
	r := &env.Image
	debian, tarball, oci, from := d.Optional(b.Debian), d.Optional(b.Tarball), d.Optional(b.OCI), d.Optional(b.From)
	switch set := slices.DeleteFunc([]hclfile.Value{debian, tarball, oci, from}, func(v hclfile.Value) bool { return !v.IsSet() }); {
	case len(set) == 0:
		d.Report(b.Range, "Missing image source", `add one of debian = "trixie", oci = "quay.io/centos/centos:stream9", tarball = "rootfs.tar" and from = "debian-min"`)
	case len(set) > 1:
		d.Report(set[1].Range, "Two image sources", "an image has exactly one source: oci, tarball, debian or from; remove the others")
	}
	r.Debian, _ = debian.Text(checkSuite)
	if text, ok := tarball.Text(); ok && strings.Contains(text, "://") {
		r.Tarball, _ = tarball.Text(checkURL)
	} else if ok {
		r.Tarball, _ = tarball.Path()
	}
	if text, ok := oci.Text(); ok {
		r.OCI = decodeContainer(oci, text)
	}
	if text, ok := from.Text(); ok && IsPath(text) {
		r.From, _ = from.Path()
	} else if ok && from.Check(checkReference(text)) {
		r.From = text
	}
	checksum := d.Optional(b.Checksum)
	if r.Checksum, _ = hclfile.Parsed(checksum, parseChecksum); checksum.IsSet() && !tarball.IsSet() {
		checksum.Check(errors.New("only a tarball has a checksum; pin a container image with NAME@sha256:DIGEST"))
	}
}

// IsPath tells whether a reference to an environment is the path of a file.
func IsPath(ref string) bool {
	return strings.EqualFold(filepath.Ext(ref), ".hcl") || filepath.IsAbs(ref) || strings.HasPrefix(ref, ".")
}

var referencePattern = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|([^/\pC]+/)?[A-Za-z0-9][A-Za-z0-9._-]*(@[1-9][0-9]*)?)$`)

func checkReference(ref string) error {
	if !referencePattern.MatchString(ref) {
		return fmt.Errorf("%.80q is not NAME[@VERSION], OWNER/NAME, FILE.hcl or sha256:DIGEST; for a container image use oci", ref)
	}
	return nil
}

// decodeContainer also takes the prefixes that skopeo and podman use.
func decodeContainer(v hclfile.Value, text string) string {
	path := text
	for _, prefix := range []string{"oci:", "docker-archive:"} {
		path = strings.TrimPrefix(path, prefix)
	}
	if path != text || strings.HasPrefix(text, ".") || filepath.IsAbs(text) || strings.HasSuffix(text, ".tar") {
		path, _ = v.Anchor(path)
		return path
	}
	text = strings.TrimPrefix(text, "docker://")
	v.Check(build.CheckReference(text))
	return text
}

func checkURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New("expected an http or https URL, or the path of a local file")
	}
	return nil
}

var checksumPattern = regexp.MustCompile(`^(?:(?:sha256:)?([0-9a-f]{64})|(?:sha512:)?([0-9a-f]{128}))$`)

func parseChecksum(text string) (string, error) {
	switch m := checksumPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); {
	case m == nil:
		return "", fmt.Errorf("%.80q is not a checksum; give what sha256sum or sha512sum prints, without the file's name", text)
	case m[1] != "":
		return "sha256:" + m[1], nil
	default:
		return "sha512:" + m[2], nil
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
