// Package rescue is the agent's SSH server: a shell as root, for some keys.
package rescue

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
)

// Start serves in the background, and returns the host key, which is new.
func Start(listener net.Listener, shell string, keys []string) (hostKey string, _ error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return "", err
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		for _, line := range keys {
			// A key that its owner restricted opens nothing, since no option is enforced here.
			if key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil && len(options) == 0 && bytes.Equal(key.Marshal(), offered.Marshal()) {
				return nil, nil
			}
		}
		return nil, errors.New("unknown key")
	}}
	config.AddHostKey(signer)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(conn, config, shell)
		}
	}()
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), nil
}

func serve(conn net.Conn, config *ssh.ServerConfig, shell string) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		if asked.ChannelType() != "session" {
			_ = asked.Reject(ssh.UnknownChannelType, "the rescue system has only a shell")
		} else if channel, requests, err := asked.Accept(); err == nil {
			go (&session{Channel: channel, cmd: exec.Command(shell)}).serve(requests)
		}
	}
}

type session struct {
	ssh.Channel
	cmd      *exec.Cmd
	size     *pty.Winsize // if a terminal was asked for
	terminal *os.File
}

// serve follows RFC 4254, section 6.
func (s *session) serve(requests <-chan *ssh.Request) {
	s.cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/"}
	for r := range requests {
		var terminal struct {
			Name                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}
		var window struct{ Columns, Rows, Width, Height uint32 }
		var command struct{ Text string }
		ok, started := true, s.cmd.Process != nil
		switch {
		case r.Type == "pty-req" && !started && ssh.Unmarshal(r.Payload, &terminal) == nil:
			s.size, s.cmd.Env = &pty.Winsize{Cols: uint16(terminal.Columns), Rows: uint16(terminal.Rows)}, append(s.cmd.Env, "TERM="+terminal.Name)
		case r.Type == "window-change" && s.terminal != nil && ssh.Unmarshal(r.Payload, &window) == nil:
			_ = pty.Setsize(s.terminal, &pty.Winsize{Cols: uint16(window.Columns), Rows: uint16(window.Rows)})
		case r.Type == "exec" && !started && ssh.Unmarshal(r.Payload, &command) == nil:
			s.cmd.Args = append(s.cmd.Args, "-c", command.Text)
			fallthrough
		case r.Type == "shell" && !started:
			finish, err := s.start()
			if _ = r.Reply(err == nil, nil); err == nil {
				go finish()
			}
			continue
		default:
			ok = false
		}
		_ = r.Reply(ok, nil)
	}
	if s.cmd.Process != nil {
		_ = s.cmd.Process.Kill() // if the client has gone first
	}
}

func (s *session) start() (finish func(), err error) {
	var in io.WriteCloser
	if s.size != nil {
		s.terminal, err = pty.StartWithSize(s.cmd, s.size)
		in = s.terminal
	} else if in, err = s.cmd.StdinPipe(); err == nil {
		s.cmd.Stdout, s.cmd.Stderr = s, s.Stderr()
		err = s.cmd.Start()
	}
	return func() {
		go func() {
			if _, _ = io.Copy(in, s); s.size == nil {
				_ = in.Close()
			}
		}()
		if s.size != nil {
			_, _ = io.Copy(s, s.terminal)
			defer s.terminal.Close()
		}
		_ = s.cmd.Wait()
		_, _ = s.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(uint8(s.cmd.ProcessState.ExitCode()))}))
		_ = s.Close()
	}, err
}
