package openssh

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// identityFile returns the path of the user's key for deployer's own logins, making it on first use.
func identityFile() (path, public string, err error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(dir, "deployer", "id_ed25519")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", "", err
	}
	key, err := pki.LoadKey(path)
	if err != nil {
		return "", "", err
	}
	return path, pki.AuthorizedKey(key) + " deployer-user", nil
}

// AuthorizedKeys returns the keys that open root on the user's nodes: deployer's
// own, and those in files or, without any, the user's usual ones.
func AuthorizedKeys(files []string) ([]string, error) {
	_, own, err := identityFile()
	if err != nil {
		return nil, err
	}
	keys := []string{own}
	for _, file := range files {
		found, err := readKeys(file)
		if err != nil {
			return nil, err
		}
		keys = append(keys, found...)
	}
	if home, err := os.UserHomeDir(); err == nil && len(files) == 0 {
		for _, name := range []string{"id_ed25519", "id_ed25519_sk", "id_ecdsa", "id_ecdsa_sk", "id_rsa"} {
			found, _ := readKeys(filepath.Join(home, ".ssh", name+".pub")) // nobody asked for these, so none is missed
			keys = append(keys, found...)
		}
	}
	return keys, nil
}

func readKeys(file string) ([]string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	text := usertext.Decode(data)
	if strings.Contains(text, "PRIVATE KEY") {
		return nil, fault.Invalid.Errorf("%s is a private key; give its public half, usually %[1]s.pub", file)
	}
	var keys []string
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			return nil, fault.Invalid.Errorf("%s:%d: not an OpenSSH public key, such as `ssh-ed25519 AAAA…`", file, i+1)
		}
		keys = append(keys, line)
	}
	if len(keys) == 0 {
		return nil, fault.Invalid.Errorf("%s holds no key", file)
	}
	return keys, nil
}
