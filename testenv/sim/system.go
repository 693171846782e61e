package sim

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/system"
)

const hostKeyFile = "/etc/ssh/ssh_host_ed25519_key.pub"

// Mounted calls use with the root file system of the node's first disk.
func (n *Node) Mounted(use func(dir string) error) error {
	disk, err := imaging.Open(n.Disks()[0].Name)
	if err != nil {
		return err
	}
	defer disk.Close()
	return disk.Mounted(use)
}

// startSystem pretends to boot the disk, by reading the files that the server will ask for.
func (n *Node) startSystem() {
	files := map[string]string{}
	if n.broken().SystemHangs || n.Mounted(func(dir string) error {
		for _, name := range []string{system.DeploymentFile, system.HostsFile, hostKeyFile, system.AuthorizedKeysFile} {
			data, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return err
			}
			files[name] = string(data)
		}
		return nil
	}) != nil {
		return
	}
	n.locked(func() { n.files = files })
}

// File returns a file of the running system, if it is one that the server reads or writes.
func (n *Node) File(name string) (content string) {
	n.locked(func() { content = n.files[name] })
	return content
}

// systems stands in for SSH.
type systems struct{ site *Site }

var errRefused = errors.New("connection refused")

func (systems) AuthorizedKey() string { return "# the simulated server needs no key" }

// Dial reaches an sshd that echoes.
func (s systems) Dial(_ context.Context, addr netip.Addr) (net.Conn, error) {
	if s.site.nodeAt(addr).File(hostKeyFile) == "" {
		return nil, errRefused
	}
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, far) }()
	return near, nil
}

func (s systems) Run(_ context.Context, host remote.Host, command string, stdin []byte) ([]byte, error) {
	n := s.site.nodeAt(host.Addr)
	if strings.TrimSpace(n.File(hostKeyFile)) != host.Key {
		return nil, errRefused
	}
	switch words := strings.Fields(command); words[0] {
	case "cat":
		return []byte(n.File(words[1])), nil
	case "ping":
		if n.broken().NoJumboFrames || s.site.nodeAt(netip.MustParseAddr(words[len(words)-1])).broken().NoJumboFrames {
			return nil, errors.New("no reply")
		}
		return nil, nil
	case "tee":
		n.locked(func() {
			if words[1] == "-a" && n.files != nil {
				n.files[words[2]] += string(stdin)
			} else if n.files != nil {
				n.files[words[1]] = string(stdin)
			}
		})
		return nil, nil
	case system.KitDir + "/" + bootkit.Agent:
		if n.File(words[0]) == "" || n.broken().KexecHangs {
			return nil, errors.New("kexec failed")
		}
		n.startAgent(strings.Fields(string(stdin)))
		return nil, nil
	case "tar":
		return nil, n.unpack(stdin)
	}
	return nil, errors.New("command not found")
}

func (n *Node) unpack(archive []byte) error {
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		content, _ := io.ReadAll(r)
		n.locked(func() {
			if n.files != nil {
				n.files["/"+header.Name] = string(content)
			}
		})
	}
}
