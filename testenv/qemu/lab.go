package qemu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Lab is a handle on a lab, which need not be running. Methods that return
// no error panic on a node that the lab does not have.
type Lab struct {
	cfg Config
	dir dir
}

// Open returns the lab in a directory, or an error that matches ErrNoLab.
func Open(path string) (*Lab, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	cfg, err := dir(path).readConfig()
	if err != nil {
		return nil, err
	}
	return &Lab{cfg: cfg, dir: dir(path)}, nil
}

// Down ends every process of the lab and removes its disks, sockets and
// database. Logs and built images stay. It may be called again.
func (l *Lab) Down() error {
	if _, err := os.Stat(string(l.dir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return l.dir.exclusively(func() error {
		if err := l.dir.killSupervisor(); err != nil {
			return err
		}
		return l.dir.clean()
	})
}

// Nodes returns the nodes, with their defaults filled in.
func (l *Lab) Nodes() []Node { return l.cfg.Nodes }

// Socket returns the path of the server's API socket.
func (l *Lab) Socket() string { return l.dir.serverSocket() }

// ServerLog returns the path of the server's output, appended across restarts.
func (l *Lab) ServerLog() string { return l.dir.serverLog() }

// Console returns the path of a node's serial output, appended across boots.
func (l *Lab) Console(node string) string {
	l.mustIndex(node)
	return l.dir.console(node)
}

// DiskPath returns the path of a node's raw disk i, counted from 0.
func (l *Lab) DiskPath(node string, i int) string {
	l.mustIndex(node)
	return l.dir.disk(node, i)
}

// Addr returns a node's address, which only Command can reach.
func (l *Lab) Addr(node string) netip.Addr { return l.cfg.nodeAddr(l.mustIndex(node)) }

func (l *Lab) mustIndex(node string) int {
	i := l.cfg.index(node)
	if i < 0 {
		panic(fmt.Sprintf("the lab has no node %q", node))
	}
	return i
}

// Command returns a command that runs on the lab's network, where the server does.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, l.cfg.Deployer, append(helperArgs(helperEnter, string(l.dir), name), args...)...)
}

// PowerCycle pulls a node's plug and turns it on, with no boot override and without telling the server.
func (l *Lab) PowerCycle(node string) error {
	_, err := call(l.dir.controlSocket(), request{Op: opPowerCycle, Node: node})
	return err
}

// StopServer sends the server SIGTERM and waits for it to exit.
func (l *Lab) StopServer() error {
	_, err := call(l.dir.controlSocket(), request{Op: opStopServer})
	return err
}

// KillServer is StopServer with SIGKILL.
func (l *Lab) KillServer() error {
	_, err := call(l.dir.controlSocket(), request{Op: opKillServer})
	return err
}

const serverStartTimeout = 2 * time.Minute

// StartServer starts the server and returns when its socket accepts.
func (l *Lab) StartServer(ctx context.Context) error {
	if _, err := call(l.dir.controlSocket(), request{Op: opStartServer}); err != nil {
		return err
	}
	if err := l.awaitServer(ctx); err != nil {
		return withLog(fmt.Errorf("starting the lab's server: %w", err), l.ServerLog())
	}
	return nil
}

func (l *Lab) awaitServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, serverStartTimeout, fmt.Errorf("no socket after %s", serverStartTimeout))
	defer cancel()
	for {
		if conn, err := net.Dial("unix", l.Socket()); err == nil {
			return conn.Close()
		}
		if _, err := call(l.dir.controlSocket(), request{Op: opCheckServer}); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
