//go:build vm

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// otherNetworks is a bond of two more ports, and a VLAN over it.
const otherNetworks = `
network "data" {
  kind   = "ethernet"
  subnet = "198.51.100.0/24"
  mtu    = 8000
}
network "tagged" {
  kind   = "ethernet"
  subnet = "203.0.113.0/24"
  vlan   = 42
  mtu    = 4000
}
timeouts { kexec = "10m" }
`

func wiredSite(t *testing.T) *site {
	nodes := qemu.DefaultNodes(2)
	for i := range nodes {
		nodes[i].MoreNICs = 2
		for network, prefix := range map[string]string{"data": "198.51.100", "tagged": "203.0.113"} {
			nodes[i].Site += fmt.Sprintf("interface %q {\nfirst_ip = \"%s.%d\"\nmacs = [[%q, %q]]\nbond = \"active-backup\"\n}\n",
				network, prefix, i+1, qemu.MAC(i, 1), qemu.MAC(i, 2))
		}
	}
	return startSite(t, qemu.Config{Nodes: nodes, ExtraSite: otherNetworks, ServerOnly: true})
}

// TestContainerImages puts two environments on the halves of one reservation, each made from a registry's image that had no kernel.
func TestContainerImages(t *testing.T) {
	s := wiredSite(t)
	version := s.cloudKernel()
	s.bootstrap("plain.tar", "--variant=minbase")
	s.write("plain.hcl", fmt.Sprintf(`environment "plain" {
  image {
    oci      = %q
    packages = ["netplan-generator"]
  }
}`, s.push("plain.tar")))
	s.write("style.hcl", fmt.Sprintf(`environment "style" {
  image { oci = %q }
  kernel { params = ["security=selinux"] }
  mpi { stack = "openmpi" }
  disk {
    scratch = true
    swap    = "64MiB"
  }
}`, s.enterpriseStyle()))
	s.deployer(0, "env", "build", "style.hcl")
	s.deployer(0, "env", "build", "plain.hcl")
	s.deployer(0, "nodes", "adopt", "-n", "node-[1-2]", "--yes")
	s.deployer(0, "reserve", "-n", "node-[1-2]", "--for", "1h")
	first := strings.TrimSpace(s.deployer(0, "deploy", "-e", "plain", "-n", "node-1", "--no-wait").stdout)
	s.deployer(0, "deploy", "-e", "style", "-n", "node-2")
	s.deployer(0, "wait", first)

	s.contains(s.ssh("node-1", "ls /run/systemd/network; ping -c 1 -M do -s 7972 198.51.100.2; ping -c 1 -M do -s 3972 203.0.113.2"),
		"10-netplan-bond0.netdev", "7980 bytes from", "3980 bytes from")
	s.contains(s.ssh("node-2", `getenforce; uname -r; nmcli -t -f NAME connection show --active; mpirun found; cat /boot/loader/entries/*; swapon; findmnt /scratch`),
		"Enforcing\n"+version, "deployer-vlan42", "found\n", "options root=UUID=", "/var/swap", "vda5")
	// libselinux itself finds nothing to correct, in the image or in what the deployment wrote.
	if wrong := s.ssh("node-2", "restorecon -Rnv /etc /usr/bin /usr/sbin /usr/lib/systemd /usr/lib64 /boot /root /var/swap"); wrong != "" {
		t.Errorf("wrong labels:\n%s", wrong)
	}
}

const mpichEnvironment = `
variable "mtu" { default = 1500 }

environment "mine" {
  image {
    debian   = "trixie"
    packages = ["gcc", "libc6-dev", "ifupdown"]
    file "/opt/hello.c" { source = "hello.c" }
    run = ["mpicc -o /opt/hello /opt/hello.c"]
  }
  kernel {
    image         = "bzImage"
    modules       = "kernel/usr"
    load_modules  = ["dummy"]
    block_modules = ["tun"]
  }
  network { mtu = var.mtu }
  mpi { stack = "mpich" }
  disk { scratch = true }
  mount "/mnt/in memory" {
    source = "none"
    type   = "tmpfs"
  }
  account     = true
  postinstall = ["hostname >> /scratch/runs"]
}
`

func (s *site) copyHello() {
	hello, err := os.ReadFile("../examples/hello.c")
	s.check(err)
	s.write("hello.c", string(hello))
}

// TestOwnKernel runs MPICH on a kernel that the user brought, changes the settings, and installs kernels on the nodes.
func TestOwnKernel(t *testing.T) {
	s := wiredSite(t)
	version := s.cloudKernel()
	s.copyHello()
	s.write("mine.hcl", mpichEnvironment)
	s.deployer(0, "env", "build", "mine.hcl")
	s.contains(s.deployer(0, "deploy", "-e", "mine.hcl", "-n", "node-[1-2]", "--var", "mtu=1500").stderr, "MTU 8000 passes", "MTU 4000 passes")
	const state = "uname -r; cat /sys/class/net/enx525400000001/mtu /scratch/runs; "
	s.contains(s.ssh("node-1", state+"mpirun /opt/hello; ssh node-2-tagged hostname; modprobe tun 2>&1; findmnt '/mnt/in memory'; echo precious > mine"),
		version+"\n1500\nnode-1\n", "of 2 on node-1", "of 2 on node-2", "\nnode-2\n", "could not insert 'tun'")

	out := s.deployer(0, "deploy", "-e", "mine.hcl", "-n", "node-[1-2]", "--settings-only", "--var", "mtu=9000")
	if s.contains(out.stderr, "MTU 9000 passes"); strings.Contains(out.stderr, "building") {
		t.Error("the image was built again")
	}
	s.contains(s.ssh("node-1", state+"cat mine"), "\n9000\nnode-1\nnode-1\nprecious")

	s.ssh("node-1", "cd /boot; cp vmlinuz-* vmlinuz-0-mine; cp initrd.img-* initrd.img-0-mine")
	s.ssh("node-2", "cd /boot; cp vmlinuz-* vmlinuz-0-broken; echo junk > initrd.img-0-broken")
	s.contains(s.deployer(3, "reboot", "-n", "node-[1-2]").stderr, "node-2: reboot: it stopped booting", "Kernel panic - not syncing: VFS")
	s.contains(s.ssh("node-1", "cat /proc/cmdline"), "BOOT_IMAGE=/boot/vmlinuz-0-mine ")

	s.deployer(0, "deploy", "-e", "mine", "-n", "node-1")
	s.contains(s.ssh("node-1", state+"ls mine 2>&1 || true"), "\n1500\nnode-1\nnode-1\nnode-1\n", "No such file")
}

// TestAccount has an ordinary user add a setting to the site's image, which takes no build.
func TestAccount(t *testing.T) {
	admin := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(1)})
	admin.offer("node-1")
	s := admin.as("nobody")
	s.write("mine.hcl", "environment \"mine\" {\n image { from = \"debian-min\" }\n account = true\n}")
	s.deployer(0, "reserve", "--count", "1", "--for", "1h", "-e", "mine.hcl")
	s.write("ssh_config", s.deployer(0, "ssh-config").stdout)
	s.contains(s.expect(0, s.command("ssh", "-F", "ssh_config", "nobody@node-1", "id -u; ssh node-1 whoami")).stdout, "65534\nnobody\n")
}
