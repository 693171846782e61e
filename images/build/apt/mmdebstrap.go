// Package apt says how to fetch Debian packages from this host: mmdebstrap's
// command line, and the host's proxy settings.
package apt

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

const (
	debianMirror         = "http://deb.debian.org/debian"
	debianSecurityMirror = "http://deb.debian.org/debian-security"
	debianKeyring        = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

var (
	suiteName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	// NAME[:ARCH][=VERSION|/SUITE]. Anything else would be an option, a file or a pattern to apt.
	packageName = regexp.MustCompile(`^[a-z0-9][a-z0-9+._-]*(:[a-z0-9-]+)?([=/][A-Za-z0-9][A-Za-z0-9+.:~-]*)?$`)
)

// Bootstrap is a set of packages from one Debian suite, with its updates.
type Bootstrap struct {
	Suite                  string
	Mirror, SecurityMirror string // empty for Debian's own
	Packages               []string
	Architectures          string // with commas, the system's own first; empty for amd64
}

// Key returns everything that decides the result, apart from the mirror's state.
func (b Bootstrap) Key() []string {
	return slices.Concat(b.sources(), b.Packages, strings.Fields(b.Architectures))
}

// CheckTools fails if this machine cannot run a Command.
func CheckTools() error {
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		return errors.New("mmdebstrap is not installed; install the mmdebstrap package")
	}
	if _, err := os.Stat(debianKeyring); err != nil {
		return fmt.Errorf("%w; install the debian-archive-keyring package", err)
	}
	return nil
}

// Command returns the mmdebstrap command that fills dir, which need not be empty.
func (b Bootstrap) Command(dir string, flags ...string) ([]string, error) {
	if err := b.check(); err != nil {
		return nil, err
	}
	argv := append([]string{
		"mmdebstrap", "--verbose", "--format=directory", "--architectures=" + cmp.Or(b.Architectures, "amd64"), "--skip=check/empty",
		"--keyring=" + debianKeyring, "--include=" + strings.Join(b.Packages, ","),
	}, flags...)
	return append(append(argv, b.Suite, dir), b.sources()...), nil
}

func (b Bootstrap) check() error {
	if !suiteName.MatchString(b.Suite) {
		return fmt.Errorf(`%q is not the name of a Debian suite, such as "trixie"`, b.Suite)
	}
	for _, mirror := range []string{b.Mirror, b.SecurityMirror} {
		if u, err := url.Parse(mirror); mirror != "" && (err != nil || u.Scheme == "" || strings.ContainsAny(mirror, " #")) {
			return fmt.Errorf("the mirror %q is not a URL such as %s", mirror, debianMirror)
		}
	}
	return CheckPackages(b.Packages)
}

// CheckPackages refuses names that apt would take for something else.
func CheckPackages(names []string) error {
	for _, name := range names {
		if !packageName.MatchString(name) {
			return fmt.Errorf("%q is not a package name; give one NAME or NAME=VERSION in each string", name)
		}
	}
	return nil
}

func (b Bootstrap) sources() []string {
	components := "main non-free-firmware"
	if b.Suite == "bullseye" { // the last release without that component
		components = "main non-free"
	}
	line := func(mirror, suffix string) string {
		return fmt.Sprintf("deb %s %s%s %s", mirror, b.Suite, suffix, components)
	}
	mirror := cmp.Or(b.Mirror, debianMirror)
	if b.Suite == "sid" || b.Suite == "unstable" {
		return []string{line(mirror, "")}
	}
	return []string{
		line(mirror, ""),
		line(mirror, "-updates"),
		line(cmp.Or(b.SecurityMirror, debianSecurityMirror), "-security"),
	}
}
