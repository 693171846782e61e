package netns_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/netns"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "program" {
		netns.Reexec()
		if err := program(os.Args[2]); err != nil {
			fmt.Println(err)
		}
		os.Exit(7)
	}
	os.Exit(m.Run())
}

// program mounts on dir, leaves a daemon behind, describes its surroundings and waits for its input to end.
func program(dir string) error {
	netns.Reexec() // does nothing the second time
	if err := syscall.Mount("none", dir, "tmpfs", 0, ""); err != nil {
		return err
	}
	if err := os.WriteFile(dir+"/file", nil, 0o600); err != nil {
		return err
	}
	daemon := exec.Command("sleep", "120")
	daemon.Stdout, daemon.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Setsid: true}
	if err := daemon.Start(); err != nil {
		return err
	}
	ifaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	var up []string
	for _, iface := range ifaces {
		if iface.Flags&net.FlagUp != 0 {
			up = append(up, iface.Name)
		}
	}
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return err
	}
	fmt.Printf("up %s, parent %d, own /proc %t\n", up, os.Getppid(), self == strconv.Itoa(os.Getpid()))
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func TestEverythingEndsWithTheProgram(t *testing.T) {
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		status int
	}{{"exit", 0, 7}, {"interrupt", syscall.SIGINT, 130}, {"kill", syscall.SIGKILL, -1}} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			dir := t.TempDir()
			// Not StdinPipe and StdoutPipe, which Wait would close.
			in, input, err := os.Pipe()
			must(t, err)
			defer func() { _ = input.Close() }()
			output, out, err := os.Pipe()
			must(t, err)
			must(t, output.SetDeadline(time.Now().Add(time.Minute)))
			cmd := exec.CommandContext(ctx, os.Args[0], "program", dir)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, out
			cmd.Env = append(os.Environ(), "DEPLOYER_NETNS=init") // a stray value changes nothing
			must(t, cmd.Start())
			must(t, out.Close())

			line, _ := bufio.NewReader(output).ReadString('\n')
			if want := "up [lo], parent 1, own /proc true"; strings.TrimSpace(line) != want {
				t.Fatalf("got %q, want %q", line, want)
			}
			if _, err := os.Stat(dir + "/file"); err == nil {
				t.Error("the mount is visible outside")
			}
			if c.signal == 0 {
				must(t, input.Close())
			} else {
				must(t, cmd.Process.Signal(c.signal))
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != c.status {
				t.Errorf("ended with %v, want status %d", err, c.status)
			}
			if _, err := io.ReadAll(output); err != nil {
				t.Errorf("the daemon still has its output open: %v", err)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
