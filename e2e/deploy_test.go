//go:build vm

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/system"
	"github.com/deployer-hpc/deployer/testenv/qemu"
)

const probeEnvironment = `
variable "mtu" { default = 1500 }

environment "probe" {
  image {
    debian   = "trixie"
    packages = ["acl", "attr", "libcap2-bin"]
    run = [
      "cp /bin/true /opt/probe",
      "setcap cap_net_raw+ep /opt/probe",
      "setfacl -m u:1234:r-x /opt/probe",
      "setfattr -n user.origin -v image /opt/probe",
    ]
  }
  kernel {
    params = ["transparent_hugepage=never", "experiment=\"a b\""]
    sysctl = { "net.core.somaxconn" = 1234 }
  }
  network { mtu = var.mtu }
}
`

// TestDeploy follows a BIOS and a UEFI node from blank disks to systems that need no server, and back to the image.
func TestDeploy(t *testing.T) {
	s := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(2)})
	s.write("probe.hcl", probeEnvironment)
	out := s.deployer(0, "deploy", "-e", "probe.hcl", "-n", "node-[1-2]", "--var", "mtu=9000")
	s.contains(out.stderr, "node-1: kexec", "node-2: kexec", "MTU 9000 passes")
	if strings.Contains(out.stderr, "reboot:") || strings.Contains(out.stderr, "trying again") {
		t.Error("a node needed a fallback")
	}

	seen := map[string]bool{}
	for node, other := range map[string]string{"node-1": "node-2", "node-2": "node-1"} {
		s.contains(s.ssh(node, "hostname; cat /proc/cmdline /sys/kernel/mm/transparent_hugepage/enabled /proc/sys/net/core/somaxconn"),
			node+"\n", ` experiment="a b"`, "[never]", "\n1234\n")
		s.contains(s.ssh(node, "ping -c 1 -M do -s 8972 "+other+" && ssh "+other+" hostname"), "8980 bytes from", "\n"+other+"\n")
		s.contains(s.ssh(node, "getcap /opt/probe; getfacl -np /opt/probe; getfattr -d --absolute-names /opt/probe"),
			"cap_net_raw=ep", "user:1234:r-x", `user.origin="image"`)
		identity := strings.Fields(s.ssh(node, "cat /etc/machine-id; cut -d' ' -f2 /etc/ssh/ssh_host_*.pub; findmnt -no UUID /"))
		for _, id := range identity {
			if seen[id] || len(identity) < 3 {
				t.Errorf("%s: %v is incomplete or shared", node, identity)
			}
			seen[id] = true
		}
	}

	// In a large deployment nodes get the host files from each other. The holder's own lines stay.
	key := strings.Fields(s.ssh("node-1", "cat /etc/ssh/ssh_host_ed25519_key.pub"))
	source := system.Peer{Name: "node-1", Addr: s.Addr("node-1"), HostKey: key[0] + " " + key[1]}
	bundle := system.NewPeerBundle([]system.Peer{source, {Name: "passed-on", Addr: s.Addr("node-2")}}, "")
	unpack := s.command(tool("deployer"), "ssh", "node-1", bundle.UnpackCommand())
	unpack.Stdin = bytes.NewReader(bundle.Tar)
	s.expect(0, unpack)
	s.contains(s.ssh("node-2", "echo 192.0.2.99 mine >>/etc/hosts; "+bundle.FetchCommand(source)+" && cat /etc/hosts"), " passed-on #", " mine\n")

	s.write("a file", "payload\n")
	s.deployer(0, "cp", "a file", "node-[1-2]:/root/kept")
	s.deployer(0, "cp", "node-[1-2]:kept", "back")
	back, err := os.ReadFile(filepath.Join(s.work, "back/node-2/kept"))
	s.check(err)
	s.contains(string(back), "payload")
	out = s.deployer(3, "exec", "-n", "node-[1-2]", "--", "sync; cat kept; test $(hostname) = node-1")
	s.contains(out.stdout+out.stderr, "node-1: payload", "node-2: payload", "node-2: exit status 1")
	s.write("ssh_config", s.deployer(0, "ssh-config").stdout)
	s.contains(s.expect(0, s.command("ssh", "-F", "ssh_config", "node-2", "whoami")).stdout, "root")

	password, err := os.ReadFile(filepath.Join(filepath.Dir(s.Socket()), "nodes/node-1/bmc-password"))
	s.check(err)
	s.expect(0, s.command("sh", "-c", `{ cat /proc/[0-9]*/cmdline "$1" "$2"; for c in nodes status logs audit; do "$0" $c --json; done; "$0" ssh node-1 'cat /proc/cmdline; grep -rI "" /etc/deployer'; } >seen 2>&1; test -s seen`,
		tool("deployer"), s.ServerLog(), s.Console("node-1")))
	if seen, _ := os.ReadFile(filepath.Join(s.work, "seen")); bytes.Contains(seen, bytes.TrimSpace(password)) {
		t.Error("the BMC's password has got out")
	}

	// On one node a kernel is installed, which the disk must then prefer.
	s.ssh("node-1", "cd /boot; cp vmlinuz-* vmlinuz-0-mine; cp initrd.img-* initrd.img-0-mine; sync")
	s.check(s.StopServer())
	s.check(s.PowerCycle("node-1"))
	s.check(s.PowerCycle("node-2"))
	const probe = "cat /proc/cmdline kept /sys/class/net/e*/mtu; test -d /sys/firmware/efi && echo uefi || echo bios"
	s.contains(s.awaitBoot("node-1", probe), "BOOT_IMAGE=/boot/vmlinuz-0-mine ", "transparent_hugepage=never", "payload\n9000\nbios")
	s.contains(s.awaitBoot("node-2", probe), "BOOT_IMAGE=/boot/vmlinuz-6", `"experiment=a b"`, "payload\n9000\nuefi")

	// Deploying again needs no firmware and almost no data, and undoes all that.
	s.check(s.StartServer(t.Context()))
	var d api.Deployment
	out = s.deployer(0, "deploy", "-e", "probe", "-n", "node-[1-2]", "--json")
	s.check(json.Unmarshal([]byte(out.stdout), &d))
	if strings.Contains(out.stderr, "firmware") || max(d.Nodes[0].Sent, d.Nodes[1].Sent) > 10<<20 {
		t.Error("a node went through firmware, or fetched much")
	}
	s.deployer(0, "exec", "-n", "node-[1-2]", "--", "test ! -e kept -a ! -e /boot/vmlinuz-0-mine && getcap /opt/probe")
}

// TestOneNode is the least that takes a real machine from off to root's login.
func TestOneNode(t *testing.T) {
	s := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(1)})
	s.deployMinimal("node-1")
	s.contains(s.ssh("node-1", "hostname; cat /etc/deployer/nodes /etc/hosts"), "node-1\nnode-1\n", s.Addr("node-1").String()+" node-1")
}
