package build

import (
	"crypto/sha256"
	"fmt"
	"io"
)

// revision changes whenever the same recipe would give a different image.
const revision = "1"

// Key identifies what Build would be asked to make: the recipe, with its
// tarball's content in place of its path. It does not cover the mirror's state.
func (r Recipe) Key() (string, error) {
	h := sha256.New()
	head := fmt.Sprintf("%q %q %q %q %q %q %t\n", revision, r.Debian, r.Packages, r.Kernel, r.MPI, r.Run, r.Tarball != "")
	h.Write([]byte(head))
	if r.Tarball != "" {
		f, err := openTarball(r.Tarball)
		if err != nil {
			return "", err
		}
		defer func() { _ = f.Close() }()
		if _, err := io.Copy(h, f); err != nil {
			return "", fmt.Errorf("reading the tarball: %w", err)
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil)), nil
}
