package sim

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/images/capture"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/deploy"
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
	files := map[string]string{deploy.BootIDFile: rand.Text(), deploy.ReleaseFile: "simulated"}
	n.panicked.Store(n.broken().Panics)
	if n.broken().SystemHangs || n.broken().Panics || n.Mounted(func(dir string) error {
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
	if failing := n.broken().FailingCommand; failing != "" && strings.HasPrefix(command, failing) {
		return []byte("its last words\n"), errors.New("status 1")
	}
	switch words := strings.Fields(command); words[0] {
	case "ip", "ls", "modprobe", "mountpoint": // checks of the settings
		return nil, nil
	case "sync": // and reboot
		n.startSystem()
		return nil, nil
	case strings.Fields(deploy.PostinstallCommand)[0]:
		n.locked(func() {
			if n.files != nil {
				n.files["postinstall"] += string(stdin) + "\n"
			}
		})
		return nil, nil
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
	case strings.Fields(deploy.WarmCommand)[0]:
		id, cmdline, _ := strings.Cut(string(stdin), "\n")
		if n.broken().KexecHangs {
			return nil, errors.New("kexec failed")
		}
		if err := n.checkKit(id); err != nil {
			return nil, err
		}
		n.startAgent(strings.Fields(cmdline))
		return nil, nil
	case "dd", "tar":
		return nil, n.unpack(stdin)
	}
	return nil, errors.New("command not found")
}

// Stream runs the real scan on the node's disk.
func (s systems) Stream(ctx context.Context, host remote.Host, command string, stdin []byte, stdout io.Writer) error {
	n := s.site.nodeAt(host.Addr)
	if strings.TrimSpace(n.File(hostKeyFile)) != host.Key || command != deploy.ScanCommand {
		return errRefused
	}
	if n.broken().FailingCommand == "scan" {
		return errors.New("status 1: its last words")
	}
	scan := func(in io.Reader, out io.Writer) error {
		return n.Mounted(func(dir string) error { return capture.Scan(dir, nil, in, out) })
	}
	if n.Port == nil {
		return scan(bytes.NewReader(stdin), stdout)
	}
	near, far, err := n.call(ctx)
	if err != nil {
		return err
	}
	defer near.Close()
	var g errgroup.Group
	g.Go(func() error {
		defer far.Close()
		return scan(far, far)
	})
	if _, err = near.Write(stdin); err == nil {
		err = near.CloseWrite()
	}
	if err == nil {
		_, err = io.Copy(stdout, near)
	}
	return errors.Join(err, near.Close(), g.Wait())
}

// call returns both ends of a connection from the server to the node, across their links.
func (n *Node) call(ctx context.Context) (near *net.TCPConn, far net.Conn, err error) {
	var listener net.Listener
	if err := n.Port.space.Do(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(n.addr, 0).String())
		return err
	}); err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if near, err = new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, listener.Addr().(*net.TCPAddr).AddrPort()); err != nil {
		return nil, nil, err
	}
	far, err = listener.Accept()
	return near, far, err
}

func (n *Node) unpack(archive []byte) error {
	files, err := untar(bytes.NewReader(archive))
	n.locked(func() {
		for name, file := range files {
			if n.files != nil {
				n.files["/"+name] = string(file.Data)
			}
		}
		if n.files[system.PeerHostsFile] != "" {
			n.files[system.HostsFile] = n.files[system.PeerHostsFile]
		}
	})
	return err
}

// checkKit reads and checks the disk's copy of the boot kit, as starting it would.
func (n *Node) checkKit(id string) error {
	disk, err := imaging.Open(n.Disks()[0].Name)
	if err != nil {
		return err
	}
	defer disk.Close()
	files, err := untar(disk.Kit())
	if err == nil {
		_, err = initrd.Read(files, id)
	}
	return err
}

func untar(archive io.Reader) (fstest.MapFS, error) {
	files := fstest.MapFS{}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		files[header.Name] = &fstest.MapFile{Data: make([]byte, header.Size)}
		if _, err := io.ReadFull(r, files[header.Name].Data); err != nil {
			return nil, err
		}
	}
}
