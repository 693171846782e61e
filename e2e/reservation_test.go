//go:build vm

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// TestAHolderCannotKeepANode uses a slow disk that can neither discard nor zero by itself.
func TestAHolderCannotKeepANode(t *testing.T) {
	const size = 1536 << 20
	admin := startSite(t, qemu.Config{Nodes: []qemu.Node{{Name: "node-1", Disks: []qemu.Disk{{Size: size, Slow: 30 << 20}}}}})
	admin.offer("node-1")
	holder := admin.as("nobody")
	var r api.Reservation
	admin.check(json.Unmarshal([]byte(holder.deployer(0, "reserve", "--count", "1", "--for", "5m", "-e", "debian-min", "--json").stdout), &r))

	holder.contains(holder.ssh("node-1", "until test -s /run/deployer-notice; do sleep 1; done; cat /run/deployer-notice"), "reservation 1 ends in")
	holder.ssh("node-1", leaveMarkers)
	holder.ssh("node-1", `sed -i /deployer-server/d /root/.ssh/authorized_keys
		systemctl stop ssh
		setsid -f sh -c 'sleep 1; for i in /sys/class/net/e*; do ip link set ${i##*/} down; done' >/dev/null 2>&1`)
	holder.eventually("the node is shut off from the network", time.Minute, func() bool {
		said := holder.directSSH("node-1", "true").stderr
		return strings.Contains(said, "No route to host") || strings.Contains(said, "timed out")
	})
	if admin.markers("node-1") < 2 || time.Until(r.End) < 0 {
		t.Fatal("the holder did not finish in time")
	}

	restarts := func() int {
		console, _ := os.ReadFile(admin.Console("node-1"))
		return bytes.Count(console, []byte("SeaBIOS"))
	}
	before := restarts()
	admin.eventually("the node restarts", 5*time.Minute, func() bool { return restarts() > before })
	if late := time.Since(r.End); late < 0 || late > 10*time.Second {
		t.Errorf("the node was restarted %s after the end", late)
	}
	holder.deployer(4, "ssh", "node-1", "true")

	other := admin.as("daemon")
	admin.eventually("the erase is under way", 2*time.Minute, func() bool {
		return strings.Contains(capture(other.command(tool("deployer"), "nodes")).stdout, "cleaning: erase (zeros), about")
	})
	other.contains(other.deployer(1, "reserve", "--count", "1", "--for", "1h").stderr, "being cleaned until about")
	other.deployer(0, "nodes")
	admin.eventually("the node is offered", 4*time.Minute, func() bool {
		return capture(other.command(tool("deployer"), "reserve", "--count", "1", "--for", "1h", "--no-wait")).status == 0
	})
	disk, err := os.ReadFile(admin.DiskPath("node-1", 0))
	if admin.check(err); !bytes.Equal(disk, make([]byte, size)) {
		t.Error("the node was offered before every byte was zero")
	}
	admin.deployer(0, "audit")
}

func TestRun(t *testing.T) {
	admin := startSite(t, qemu.Config{Nodes: []qemu.Node{{Name: "node-1", Disks: []qemu.Disk{{Size: 2 << 30}}}}})
	admin.offer("node-1")
	user := admin.as("nobody")
	collected := func(name string) string {
		data, err := os.ReadFile(filepath.Join(user.work, name))
		user.check(err)
		return string(data)
	}

	// The command outlives a restart of the server, and none of its output is lost or repeated.
	user.write("input", "42\n")
	go func() {
		for t.Context().Err() == nil && !strings.Contains(user.directSSH("node-1", "cat deployer-run.log").stdout, "first") {
			time.Sleep(2 * time.Second)
		}
		if err := errors.Join(admin.KillServer(), admin.StartServer(t.Context())); err != nil {
			t.Error(err)
		}
		user.directSSH("node-1", "touch restarted")
	}()
	out := user.deployer(0, "run", "-e", "debian-min", "--count", "1", "--for", "10m", "--send", "input", "--collect", "out", "--",
		"echo first; until test -e restarted; do sleep 1; done; mkdir out; cp input out/answer; echo last")
	if out.stdout != "first\nlast\n" || collected("run-1/node-1/out/answer") != "42\n" {
		t.Errorf("output: %q", out.stdout)
	}
	user.contains(user.deployer(0, "reservations", "--since", "1h").stdout, "released by nobody")

	// One that would not end in time is stopped, and what it has is saved.
	admin.eventually("the node is clean", 2*time.Minute, func() bool {
		return strings.Contains(capture(admin.command(tool("deployer"), "nodes")).stdout, "standby")
	})
	out = user.deployer(1, "run", "-e", "debian-min", "-n", "node-1", "--for", "4m", "--collect-time", "30s", "--collect", "part", "-o", "late", "--",
		"echo half > part; sleep 1h")
	user.contains(out.stderr+collected("late/node-1/part"), "the command was stopped", "half")
}
