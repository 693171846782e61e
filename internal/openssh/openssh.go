// Package openssh has the user's own ssh and scp reach nodes as root, through
// the server, with host keys that are checked and never asked about.
package openssh

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/google/renameio/v2"

	"github.com/deployer-hpc/deployer/client"
)

// Setup makes OpenSSH options.
type Setup struct {
	proxy    []string
	identity string
}

// New returns a Setup in which the command proxy, followed by a node's name, runs Proxy.
func New(proxy []string) (*Setup, error) {
	identity, _, err := identityFile()
	return &Setup{proxy, identity}, err
}

func knownHostsFile(node string) string {
	dir, _ := os.UserConfigDir() // identityFile has checked it
	return filepath.Join(dir, "deployer", "hosts", node)
}

// Options returns the lines of ssh_config for a node.
func (s *Setup) Options(node string) []string {
	literal := strings.NewReplacer("%", "%%").Replace
	path := func(p string) string { return `"` + literal(p) + `"` }
	return []string{
		"User root",
		"ProxyCommand " + literal(shellescape.QuoteCommand(s.proxy)+" "+shellescape.Quote(node)),
		"IdentityFile " + path(s.identity),
		"IdentitiesOnly yes",
		"HostKeyAlias " + node,
		"UserKnownHostsFile " + path(knownHostsFile(node)),
		"GlobalKnownHostsFile /dev/null",
		"StrictHostKeyChecking yes",
		"UpdateHostKeys no",
		"PasswordAuthentication no",
		"ServerAliveInterval 15",
	}
}

// Flags is Options for a command line.
func (s *Setup) Flags(node string) (all []string) {
	for _, option := range s.Options(node) {
		all = append(all, "-o", option)
	}
	return all
}

// Command returns program, which is ssh or scp, set up for a node.
func (s *Setup) Command(ctx context.Context, program, node string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, append(s.Flags(node), args...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

// CopyTo returns a command that copies local files and directories to a path on a node.
func (s *Setup) CopyTo(ctx context.Context, node string, sources []string, path string) *exec.Cmd {
	args := []string{"-rp", "--"}
	for _, source := range sources {
		args = append(args, local(source))
	}
	return s.Command(ctx, "scp", node, append(args, node+":"+path)...)
}

// CopyFrom returns a command that copies paths on a node to a local one.
func (s *Setup) CopyFrom(ctx context.Context, node string, paths []string, destination string) *exec.Cmd {
	args := []string{"-rp", "--"}
	for _, path := range paths {
		args = append(args, node+":"+path)
	}
	return s.Command(ctx, "scp", node, append(args, local(destination))...)
}

// local keeps scp from taking what comes before a colon for a host.
func local(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return "./" + path
}

// Proxy is the ProxyCommand. It saves the node's current host key before it
// passes on the first byte, which is before ssh reads that file.
func Proxy(ctx context.Context, server *client.Client, node string, in io.Reader, out io.Writer) error {
	_, key, err := identityFile()
	if err != nil {
		return err
	}
	tunnel, hostKey, err := server.SSH(ctx, node, key)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	file := knownHostsFile(node)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	line := fmt.Sprintln(strings.ToLower(node), hostKey)
	if old, _ := os.ReadFile(file); string(old) != line {
		if err := renameio.WriteFile(file, []byte(line), 0o600); err != nil {
			return err
		}
	}
	go func() {
		_, _ = io.Copy(tunnel, in)
		_ = tunnel.Close()
	}()
	_, _ = io.Copy(out, tunnel) // ssh itself reports a session that broke off
	return nil
}
