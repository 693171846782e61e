// Package pki holds the server's key, and the TLS settings by which it and its agents know each other.
package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/crypto/ssh"
)

// NewKey returns a new private key, and its form as an OpenSSH key file.
func NewKey() (ed25519.PrivateKey, []byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, nil, err
	}
	return key, pem.EncodeToMemory(block), nil
}

// LoadKey reads the OpenSSH private key at path, making it first if there is none.
func LoadKey(path string) (ed25519.PrivateKey, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		key, file, err := NewKey()
		if err != nil {
			return nil, err
		}
		return key, renameio.WriteFile(path, file, 0o600)
	} else if err != nil {
		return nil, err
	}
	key, err := ParseKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// ParseKey reads what NewKey wrote.
func ParseKey(file []byte) (ed25519.PrivateKey, error) {
	parsed, err := ssh.ParseRawPrivateKey(file)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(*ed25519.PrivateKey)
	if !ok {
		return nil, errors.New("not an Ed25519 key")
	}
	return *key, nil
}

// AuthorizedKey returns the public half of key as authorized_keys and known_hosts have it.
func AuthorizedKey(key ed25519.PrivateKey) string {
	public, _ := ssh.NewPublicKey(key.Public()) // fails only for other kinds of key
	line := ssh.MarshalAuthorizedKey(public)
	return string(line[:len(line)-1])
}

// Authority is the server's TLS identity, which also signs its agents' certificates.
type Authority struct {
	key  ed25519.PrivateKey
	cert *x509.Certificate
}

// Certificates are not limited by dates: a node's clock may say anything, and
// an agent's certificate is good only while its boot is the node's current one.
func template(subject pkix.Name) *x509.Certificate {
	return &x509.Certificate{
		Subject:     subject,
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // RFC 5280 4.1.2.5
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// NewAuthority returns the authority that key stands for.
func NewAuthority(key ed25519.PrivateKey) (*Authority, error) {
	t := template(pkix.Name{CommonName: "deployer"})
	t.IsCA, t.BasicConstraintsValid = true, true
	t.KeyUsage |= x509.KeyUsageCertSign
	t.ExtKeyUsage = append(t.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	der, err := x509.CreateCertificate(rand.Reader, t, t, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &Authority{key, cert}, err
}

// Pin identifies the authority's key.
func (a *Authority) Pin() string { return pin(a.cert) }

func pin(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Issue certifies that key belongs to one boot of a node.
func (a *Authority) Issue(node, boot string, key ed25519.PublicKey) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, template(pkix.Name{CommonName: node, SerialNumber: boot}), a.cert, key, a.key)
}

// Peer returns the node and boot that a connection's certificate was issued for, if it has one.
func Peer(state *tls.ConnectionState) (node, boot string, ok bool) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return "", "", false
	}
	subject := state.VerifiedChains[0][0].Subject
	return subject.CommonName, subject.SerialNumber, true
}

// ServerConfig serves as the authority and checks the certificates that it issued.
func (a *Authority) ServerConfig() *tls.Config {
	pool := x509.NewCertPool()
	pool.AddCert(a.cert)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{a.cert.Raw}, PrivateKey: a.key}},
		ClientAuth:   tls.VerifyClientCertIfGiven,
		ClientCAs:    pool,
	}
}

// MutualConfig is for both ends of a connection between holders of the authority's own key.
func (a *Authority) MutualConfig() *tls.Config {
	config := PinnedConfig(a.Pin(), tls.Certificate{Certificate: [][]byte{a.cert.Raw}, PrivateKey: a.key})
	config.ClientAuth, config.SessionTicketsDisabled = tls.RequireAnyClientCert, true
	return config
}

// PinnedConfig talks only to the server whose Pin is want.
func PinnedConfig(want string, certs ...tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       certs,
		InsecureSkipVerify: true, // the pin replaces the checks of name, chain and dates
		VerifyConnection: func(state tls.ConnectionState) error {
			if got := pin(state.PeerCertificates[0]); got != want {
				return fmt.Errorf("the server's key is %s, not the expected %s", got, want)
			}
			return nil
		},
	}
}
