package system

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/deployer-hpc/deployer/images/tree"
	"github.com/deployer-hpc/deployer/internal/pki"
)

const (
	clusterKeyFile = "/etc/deployer/cluster_key" // root's. An account's has its name after a dot.
	accountKeysDir = "/etc/deployer/authorized_keys/"
	hostKeyFile    = "/etc/ssh/ssh_host_ed25519_key"
)

// Account is the holder's own, as the server's machine has it.
type Account struct {
	Name string `json:"name"`
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
	Home string `json:"home"`
}

// Secret is one of the site's files.
type Secret struct {
	Path    string `json:"path"`
	Owner   string `json:"owner"`
	Mode    uint32 `json:"mode"`
	Content []byte `json:"content"`
}

// Rejoin returns the files that make a running system, which has the given authorized keys, part of another deployment.
func Rejoin(c Config, authorizedKeys string) []File {
	return append(keyFiles(c, authorizedKeys), File{Path: DeploymentFile, Mode: 0o644, Content: c.Deployment + "\n"})
}

// keyFiles adds to root's authorized keys. An account's are outside its home, which may be on a server.
func keyFiles(c Config, authorizedKeys string) []File {
	authorizedKeys = withNewline(authorizedKeys)
	for _, key := range c.AuthorizedKeys {
		if !strings.Contains(authorizedKeys, key+"\n") {
			authorizedKeys += key + "\n"
		}
	}
	files := []File{{Path: AuthorizedKeysFile, Mode: 0o600, Content: authorizedKeys}, {Path: clusterKeyFile, Mode: 0o600, Content: c.ClusterKey}}
	if a := c.Account; a != nil {
		files = append(files, File{Path: accountKeysDir + a.Name, Mode: 0o644, Content: lines(c.AuthorizedKeys)},
			File{Path: clusterKeyFile + "." + a.Name, Mode: 0o600, UID: a.UID, Content: c.ClusterKey})
	}
	return files
}

func configureAccess(r *root, c Config, again bool) (hostKey string) {
	if !again {
		r.do(func() error {
			_, file, err := pki.NewKey()
			r.create(hostKeyFile, 0o600, string(file))
			return errors.Join(err, r.err)
		})
	}
	for _, s := range c.Secrets {
		placeSecret(r, s)
	}
	r.do(func() error {
		key, err := pki.ParseKey([]byte(r.read(hostKeyFile)))
		if err != nil {
			return fmt.Errorf("%s: %w", hostKeyFile, err)
		}
		hostKey = pki.AuthorizedKey(key)
		return nil
	})
	r.create(hostKeyFile+".pub", 0o644, hostKey+"\n")

	r.mkdir("/root", 0o700)
	r.mkdir("/root/.ssh", 0o700)
	for _, f := range keyFiles(c, r.read(AuthorizedKeysFile)) {
		if f.Path == AuthorizedKeysFile {
			r.create(f.Path, fs.FileMode(f.Mode), f.Content)
		} else if r.write(f.Path, fs.FileMode(f.Mode), f.Content); f.UID != 0 {
			r.chown(f.Path, f.UID, 0)
		}
	}
	settings := "PermitRootLogin prohibit-password\nPubkeyAuthentication yes\n"
	if c.Account != nil {
		addAccount(r, *c.Account)
		settings += "AuthorizedKeysFile .ssh/authorized_keys " + accountKeysDir + "%u\n"
	}
	configureOpenSSH(r, settings)
	return hostKey
}

// configureOpenSSH also serves releases before 8.2, whose files include no others. The first value of a setting counts.
func configureOpenSSH(r *root, settings string) {
	r.write("/etc/ssh/sshd_config.d/00-deployer.conf", 0o644, settings)
	for name, first := range map[string]string{"/etc/ssh/sshd_config": settings, "/etc/ssh/ssh_config": "Include " + clientConfigFile + "\n"} {
		r.edit(name, 0o644, func(old string) string {
			if old = withoutSection(old); old == "" || strings.Contains(old, "\nInclude "+name+".d/") {
				return old
			}
			return sectionStart + first + sectionEnd + old
		})
	}
	if !r.has("/etc/systemd/system/sockets.target.wants/ssh.socket") {
		r.enable("ssh.service")
		r.enable("sshd.service")
	}
}

func placeSecret(r *root, s Secret) {
	uid, gid, err := tree.ParseOwner(s.Owner, []byte(r.read("/etc/passwd")), []byte(r.read("/etc/group")))
	if err != nil {
		r.do(func() error { return fmt.Errorf("secret %s: %w", s.Path, err) })
	}
	r.replace(s.Path, func(path string) error { // the mode comes last, whatever the umask
		return cmp.Or(os.WriteFile(path, s.Content, 0o600), os.Chown(path, int(uid), int(gid)), syscall.Chmod(path, s.Mode))
	})
}

func addAccount(r *root, a Account) {
	// First, so that it wins over an account of the image's with the same number.
	put := func(file, line string) {
		r.edit(file, 0o600, func(old string) string {
			all := slices.DeleteFunc(slices.Collect(strings.Lines(withNewline(old))), func(l string) bool { return strings.HasPrefix(l, a.Name+":") })
			return strings.Join(slices.Insert(all, min(1, len(all)), line+"\n"), "")
		})
	}
	shell := "/bin/sh"
	if r.has("/bin/bash") {
		shell = "/bin/bash"
	}
	put("/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:%s", a.Name, a.UID, a.GID, a.Home, shell))
	put("/etc/shadow", a.Name+":*:::::::")
	if !strings.Contains(r.read("/etc/group"), fmt.Sprintf(":%d:", a.GID)) {
		put("/etc/group", fmt.Sprintf("%s:x:%d:", a.Name, a.GID))
	}
	if !r.has(a.Home) || path.Dir(a.Home) == "/home" {
		r.mkdir(path.Dir(a.Home), 0o755)
		r.mkdir(a.Home, 0o700)
		r.chown(a.Home, a.UID, a.GID)
	}
	r.write("/etc/sudoers.d/deployer", 0o440, fmt.Sprintf("#%d ALL=(ALL) NOPASSWD: ALL\n", a.UID))
}
