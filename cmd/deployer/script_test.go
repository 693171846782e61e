package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/testenv/netns"
	"github.com/deployer-hpc/deployer/testenv/sim"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "deployer" {
		netns.Reexec()
	}
	testscript.Main(m, map[string]func(){"deployer": main})
}

const (
	quickSite = "attempts = 2\ntimeouts {\n firmware = \"1s\"\n agent = \"20s\"\n kexec = \"2s\"\n boot = \"2s\"\n}\n"
	tiny      = `variable "mtu" { default = 1500 }
environment "tiny" {
  image { tarball = "tiny.tar" }
  network { mtu = var.mtu }
}
`
)

// TestScripts runs the command line against the real server, with four simulated nodes.
func TestScripts(t *testing.T) {
	tar := imagetest.System(t, imagetest.Regular("data", imagetest.Noise(1, 3<<20)))
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			dir, err := os.MkdirTemp("", "site")
			if err != nil {
				return err
			}
			env.Defer(func() { _ = os.RemoveAll(dir) })
			site, err := sim.Start(sim.Config{Dir: dir, Nodes: 4, DiskSize: 1 << 30, SiteLines: quickSite, Converter: []string{"deployer", "convert"}, Log: slog.New(slog.DiscardHandler)})
			if err != nil {
				return err
			}
			env.Defer(func() { _ = site.Close() })
			env.Values[siteKey{}] = site
			env.Setenv("DEPLOYER_SERVER", site.Socket)
			env.Setenv("HOME", env.WorkDir)
			here, _ := os.Getwd()
			env.Setenv("CONTRIB", filepath.Join(here, "../../contrib"))
			env.Setenv("SITE", filepath.Join(dir, "site.hcl"))
			return errors.Join(os.Chmod(dir, 0o755),
				os.WriteFile(filepath.Join(env.WorkDir, "rack.csv"), fmt.Appendf(nil, "name,mac,ip,bmc,rack\nextra-1,02:00:00:00:01:01,%s00,127.0.3.1,A\n", site.Addr()), 0o644),
				os.WriteFile(filepath.Join(env.WorkDir, "tiny.tar"), tar, 0o644),
				os.WriteFile(filepath.Join(env.WorkDir, "tiny.hcl"), []byte(tiny), 0o644))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "node": nodeCommand, "server": serverCommand, "as": as, "registry": startRegistry, "damage": damage,
		},
	})
}

type siteKey struct{}

func siteOf(ts *testscript.TestScript) *sim.Site { return ts.Value(siteKey{}).(*sim.Site) }

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		ended, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = ended.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// eventually PATTERN COMMAND... repeats a command until its output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(100 * time.Millisecond) {
		_ = ts.Exec(args[1], args[2:]...)
		if regexp.MustCompile("(?m)" + args[0]).MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("no match for %q", args[0])
}

// as USER makes later commands that user's, through a token, or root's again.
func as(ts *testscript.TestScript, _ bool, args []string) {
	site := siteOf(ts)
	ts.Setenv("HOME", ts.MkAbs(args[0]))
	if ts.Setenv("DEPLOYER_SERVER", site.Socket); args[0] == "root" {
		return
	}
	token, err := site.Login(context.Background(), args[0])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs("token"), []byte(token+"\r\n"), 0o600))
	ts.Check(ts.Exec("sh", "-c", "deployer login < token"))
	ts.Setenv("DEPLOYER_SERVER", "https://"+token[strings.IndexByte(token, '@')+1:])
}

// registry starts one, and sets $REGISTRY.
func startRegistry(ts *testscript.TestScript, _ bool, _ []string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	ts.Defer(server.Close)
	ts.Setenv("REGISTRY", server.Listener.Addr().String())
}

// damage PATTERN changes a byte in each of the store's files that match.
func damage(ts *testscript.TestScript, _ bool, args []string) {
	files, err := filepath.Glob(filepath.Join(filepath.Dir(siteOf(ts).Socket), "state/store", args[0]))
	ts.Check(err)
	for _, name := range files {
		data, err := os.ReadFile(name)
		ts.Check(err)
		data[len(data)/2]++
		ts.Check(os.WriteFile(name, data, 0o600))
	}
}

// server stop | empty | start [NODE-LINES-FILE [SITE-LINES-FILE]]
func serverCommand(ts *testscript.TestScript, _ bool, args []string) {
	site := siteOf(ts)
	ts.Check(site.StopServer())
	if args[0] == "stop" {
		return
	}
	if args[0] == "empty" {
		ts.Check(os.RemoveAll(filepath.Join(filepath.Dir(site.Socket), "state")))
	}
	if len(args) > 1 {
		siteLines := quickSite
		if len(args) > 2 {
			siteLines = ts.ReadFile(args[2])
		}
		ts.Check(site.Configure(ts.ReadFile(args[1]), siteLines))
	}
	ts.Check(site.StartServer())
}

// node NUMBER ACTION ARGS... changes a simulated node or prints something about it.
func nodeCommand(ts *testscript.TestScript, _ bool, args []string) {
	number, _ := strconv.Atoi(args[0])
	n, out := siteOf(ts).Nodes[number-1], ts.Stdout()
	integer := func(i int) int {
		value, err := strconv.Atoi(args[i])
		ts.Check(err)
		return value
	}
	switch args[1] {
	case "is":
		has := func(fault string) bool { return slices.Contains(args[2:], fault) }
		f := sim.Faults{
			Dead: has("dead"), WrongPassword: has("wrong-password"), KexecHangs: has("kexec-hangs"),
			SystemHangs: has("system-hangs"), NoJumboFrames: has("no-jumbo"), Panics: has("panics"),
		}
		if has("failing") {
			f.FailingCommand = args[len(args)-1]
		}
		if has("forgetful") {
			f.LostBoots = 1
		}
		n.Break(f)
	case "add-disk": // MiB
		d, err := n.AddDisk(int64(integer(2)) << 20)
		ts.Check(err)
		ts.Setenv("DISK", d.Name)
	case "add-bad-disk":
		ts.Check(n.AddBadDisk(1 << 30))
	case "remove-disk":
		ts.Check(n.RemoveDisk())
	case "disk": // sets $DISK
		ts.Setenv("DISK", n.Disks()[integer(2)].Name)
	case "mark": // DISK MiB
		_, err := n.Disks()[integer(2)].Backing.WriteAt([]byte(marker), int64(integer(3))<<20)
		ts.Check(err)
	case "scan": // DISK
		fmt.Fprintln(out, scan(n.Disks()[integer(2)].Backing))
	case "power-ons":
		fmt.Fprintln(out, n.PowerOns())
	case "running": // prints a file of the running system
		fmt.Fprint(out, n.File(args[2]))
	case "write": // PATH TEXT, on the disk
		ts.Check(n.Mounted(func(dir string) error { return os.WriteFile(filepath.Join(dir, args[2]), []byte(args[3]), 0o644) }))
	case "run": // a script, in the root of the disk
		ts.Check(n.Mounted(func(dir string) error {
			cmd := exec.Command("sh", "-ec", args[2])
			cmd.Dir, cmd.Stdout, cmd.Stderr = dir, out, ts.Stderr()
			return cmd.Run()
		}))
	case "cat": // prints a file on the disk
		ts.Check(n.Mounted(func(dir string) error {
			data, err := os.ReadFile(filepath.Join(dir, args[2]))
			_, _ = out.Write(data)
			return err
		}))
	default:
		ts.Fatalf("unknown action %q", args[1])
	}
}

const marker = "somebody's precious data"

// scan says whether a disk is "blank", holds "only the marker", "the marker and more" or "no marker".
func scan(disk *os.File) string {
	marked, more := false, false
	buf := make([]byte, 1<<20)
	for at := int64(0); ; at += int64(len(buf)) {
		var err error
		if at, err = disk.Seek(at, unix.SEEK_DATA); err != nil {
			break
		}
		n, _ := disk.ReadAt(buf, at)
		marked = marked || bytes.Contains(buf[:n], []byte(marker))
		more = more || len(bytes.Trim(bytes.ReplaceAll(buf[:n], []byte(marker), nil), "\x00")) > 0
	}
	switch {
	case marked && more:
		return "the marker and more"
	case marked:
		return "only the marker"
	case more:
		return "no marker"
	}
	return "blank"
}
