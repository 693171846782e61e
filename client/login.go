package client

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// Login is a token, with the server that it is for.
type Login struct {
	secret, pin, host string
}

var loginPattern = regexp.MustCompile(`^([A-Z2-7]+)\.([0-9a-f]{64})@([^\s/@]+)$`)

// ParseLogin reads what `deployer token create` printed.
func ParseLogin(text string) (Login, error) {
	m := loginPattern.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return Login{}, fault.Invalid.Errorf("that is not a token; give the whole line that `deployer token create` printed")
	}
	return Login{m[1], m[2], m[3]}, nil
}

// URL is the server's.
func (l Login) URL() string { return "https://" + l.host }

// Client returns one that trusts only the server that made the token.
func (l Login) Client() *Client {
	return &Client{address: l.URL(), base: l.URL(), secret: l.secret, http: &http.Client{Transport: &http.Transport{TLSClientConfig: pki.PinnedConfig(l.pin)}}}
}

func loginFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "deployer", "login"), err
}

// Save keeps l as the user's login, in place of any other.
func (l Login) Save() error {
	file, err := loginFile()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(file, []byte(l.secret+"."+l.pin+"@"+l.host+"\n"), 0o600)
}

// SavedLogin returns the login that Save kept, or nil.
func SavedLogin() (*Login, error) {
	file, err := loginFile()
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	l, err := ParseLogin(usertext.Decode(data))
	if err != nil {
		return nil, fault.Invalid.Errorf("%s is damaged; run `deployer login` again", file)
	}
	return &l, nil
}

// Connect returns a client for a socket, or for the URL of the saved login.
func Connect(address string) *Client {
	if !strings.Contains(address, "://") {
		return New(address)
	}
	l, err := SavedLogin()
	if err == nil && l != nil && l.URL() == strings.TrimSuffix(address, "/") {
		return l.Client()
	}
	if err == nil {
		err = fault.Forbidden.Errorf("you have no login for %s; get a token with `deployer token create` on the server, and run `deployer login` here", address)
	}
	return &Client{unusable: err}
}
