package ipmi

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Trust decides whether a chain of certificates is that of the BMC at an address.
type Trust func(bmc netip.AddrPort, chain []*x509.Certificate) error

// SignedBy trusts a certificate for the BMC's address from an authority in a PEM file, which is read at each use.
func SignedBy(file string) Trust {
	return func(bmc netip.AddrPort, chain []*x509.Certificate) error {
		pem, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		options := x509.VerifyOptions{DNSName: bmc.Addr().String(), Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
		if !options.Roots.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s has no certificate in PEM", file)
		}
		for _, c := range chain[1:] {
			options.Intermediates.AddCert(c)
		}
		_, err = chain[0].Verify(options)
		return err
	}
}

// PinnedIn trusts the key that a BMC showed first, which it keeps in a directory.
func PinnedIn(dir string) Trust {
	return func(bmc netip.AddrPort, chain []*x509.Certificate) error {
		file, key := filepath.Join(dir, bmc.String()), fmt.Sprintf("sha256:%x", sha256.Sum256(chain[0].RawSubjectPublicKeyInfo))
		pinned, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			return errors.Join(os.MkdirAll(dir, 0o755), renameio.WriteFile(file, []byte(key+"\n"), 0o644))
		} else if err == nil && strings.TrimSpace(string(pinned)) != key {
			err = fmt.Errorf("its key has changed, to %s; if it was reset or replaced, remove %s", key, file)
		}
		return err
	}
}
