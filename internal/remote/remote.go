// Package remote runs the server's own commands on deployed systems, over SSH as root.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/internal/pki"
)

// maxOutput bounds what a system, whose holder has root, can make the server keep.
const maxOutput = 16 << 20

// Host is a deployed system.
type Host struct {
	Addr netip.Addr
	Key  string // as in known_hosts
}

// SSH logs in with the server's key.
type SSH struct {
	Key ed25519.PrivateKey
}

// AuthorizedKey is the line that lets the server in.
func (s SSH) AuthorizedKey() string { return pki.AuthorizedKey(s.Key) + " deployer-server" }

// Dial connects to a system's sshd. Small segments get through even where the
// path cannot carry the system's MTU, so that this can be diagnosed.
func (SSH) Dial(ctx context.Context, addr netip.Addr) (net.Conn, error) {
	d := net.Dialer{Timeout: 2 * time.Second, Control: func(_, _ string, c syscall.RawConn) (err error) {
		return errors.Join(c.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, 1400) }), err)
	}}
	return d.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, 22).String())
}

// Run returns a command's standard output. Its standard error goes into the error, if it fails.
func (s SSH) Run(ctx context.Context, host Host, command string, stdin []byte) ([]byte, error) {
	stdout := &capped{left: maxOutput}
	err := s.Stream(ctx, host, command, stdin, stdout)
	if err == nil && stdout.left == 0 {
		return nil, fmt.Errorf("over %d bytes of output", maxOutput)
	}
	return stdout.data, err
}

// Stream is Run for output of any length.
func (s SSH) Stream(ctx context.Context, host Host, command string, stdin []byte, stdout io.Writer) error {
	err := s.stream(ctx, host, command, stdin, stdout)
	return cmp.Or(context.Cause(ctx), err)
}

func (s SSH) stream(ctx context.Context, host Host, command string, stdin []byte, stdout io.Writer) error {
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(host.Key))
	if err != nil {
		return fmt.Errorf("host key: %w", err)
	}
	signer, err := ssh.NewSignerFromKey(s.Key)
	if err != nil {
		return err
	}
	conn, err := s.Dial(ctx, host.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, channels, requests, err := ssh.NewClientConn(conn, host.Addr.String(), &ssh.ClientConfig{
		User:              "root",
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback:   ssh.FixedHostKey(hostKey),
		HostKeyAlgorithms: []string{hostKey.Type()},
	})
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(c, channels, requests).NewSession()
	if err != nil {
		return err
	}
	stderr := &capped{left: 4096}
	session.Stdin, session.Stdout, session.Stderr = bytes.NewReader(stdin), stdout, stderr
	if err := session.Run(command); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(stderr.data)))
	}
	return nil
}

// capped keeps the start of what is written to it.
type capped struct {
	data []byte
	left int
}

func (c *capped) Write(p []byte) (int, error) {
	n := min(len(p), c.left)
	c.data, c.left = append(c.data, p[:n]...), c.left-n
	return len(p), nil
}
