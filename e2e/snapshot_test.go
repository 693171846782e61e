//go:build vm

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

const work = `set -e
mkdir -p p/DEBIAN p/usr/bin; cp /bin/true p/usr/bin/mine
printf 'Package: mine\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: mine\n' > p/DEBIAN/control
dpkg-deb -b p mine.deb; dpkg -i mine.deb; rm -r p
useradd -m worker
echo '# edited' >> /etc/profile; echo MINE=1 >> /etc/environment
rm /usr/bin/nano; rm -r /usr/share/doc/less
chmod 4750 /usr/bin/less
setcap cap_net_raw+ep /usr/bin/mine; setfacl -m u:1234:r /etc/profile
truncate -s 50M sparse; ln sparse linked; mknod null c 1 3; echo x > "$(printf 'odd\377')"
echo x | tee /tmp/junk /root/.bash_history`

// notCompared is what docs/snapshots.md says is left out, or is deployer's.
var notCompared = strings.Fields(`/etc/machine-id /var/lib/dbus/machine-id /var/lib/systemd/network /etc/hostname /etc/ssh/ssh_host_* /root/.ssh/authorized_keys /var/lib/systemd/random-seed
	/var/lib/systemd/catalog/database /var/log/* /var/lib/wtmpdb/* /var/lib/lastlog/* /root/.*_history /tmp/* /var/tmp/* /etc/.updated /var/.updated
	/var/cache/ldconfig/* /etc/ld.so.cache /etc/.pwd.lock /etc/deployer /etc/fstab /etc/hosts /etc/ssh/ssh*_config.d/00-deployer.conf /etc/systemd/network/00-deployer-*
	/etc/systemd/system/multi-user.target.wants/systemd-networkd.service`)

// TestSnapshot has rsync compare a node with another that was deployed from its snapshot, by another holder.
func TestSnapshot(t *testing.T) {
	admin := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(2)})
	admin.write("base.hcl", "environment \"base\" {\n image {\n from = \"debian-min\"\n packages = [\"acl\", \"libcap2-bin\", \"rsync\"]\n }\n}")
	admin.deployer(0, "env", "build", "base.hcl")
	admin.deployer(0, "env", "publish", "base")
	admin.deployer(0, "nodes", "adopt", "-n", "node-[1-2]", "--yes")
	first := admin.as("nobody")
	first.deployer(0, "reserve", "-n", "node-[1-2]", "--for", "1h", "-e", "base")
	digest := func(node string) string {
		return strings.Fields(first.deployer(0, "snapshot", node, "--name", "untouched").stdout)[1]
	}
	if a, b, c := digest("node-1"), digest("node-1"), digest("node-2"); a != b || a != c {
		t.Errorf("untouched nodes have the digests %s, %s and %s", a, b, c)
	}
	first.contains(first.deployer(0, "env", "diff", "base", "untouched").stdout, "are the same")

	first.ssh("node-1", work)
	first.contains(first.deployer(3, "verify").stdout, "/usr/bin/less: mode", "/usr/bin/nano: removed", "node-2: the same")
	first.deployer(0, "snapshot", "node-1", "--name", "mine", "--on-release")
	first.write("ssh_config", first.deployer(0, "ssh-config").stdout)
	rsync := func(s *site, node, flags string) string {
		args := []string{"-e", "ssh -F " + filepath.Join(s.work, "ssh_config"), flags, "--numeric-ids", "--delete", "--omit-dir-times", node + ":/", filepath.Join(admin.work, "copy")}
		for _, pattern := range notCompared {
			args = append(args, "--exclude="+pattern)
		}
		return admin.expect(0, admin.command("rsync", args...)).stdout
	}
	admin.write("ssh_config", admin.deployer(0, "ssh-config").stdout)
	rsync(admin, "node-1", "-aHAXx")
	first.deployer(0, "release")
	admin.eventually("the snapshot is taken", 5*time.Minute, func() bool {
		return strings.Contains(capture(first.command(tool("deployer"), "env", "list")).stdout, "nobody/mine@1")
	})
	first.contains(first.deployer(0, "env", "diff", "base", "mine").stdout, "mine:all: none -> 1.0")
	first.deployer(0, "env", "share", "mine", "--user", "daemon")

	admin.eventually("node-2 is clean", 5*time.Minute, func() bool {
		return strings.Contains(capture(admin.command(tool("deployer"), "nodes", "-n", "node-2")).stdout, "standby")
	})
	second := admin.as("daemon")
	second.deployer(0, "reserve", "-n", "node-2", "--for", "1h", "-e", "nobody/mine")
	admin.write("ssh_config", admin.deployer(0, "ssh-config").stdout)
	if differences := rsync(admin, "node-2", "-naHAXxci"); differences != "" {
		t.Errorf("rsync finds differences:\n%s", differences)
	}
	second.contains(second.ssh("node-2", "getcap /usr/bin/mine; id worker; echo $MINE; ls -A /tmp /root"), "cap_net_raw=ep", "(worker)", "\n1\n")

	if out := second.directSSH("node-2", "true"); out.status != 0 {
		t.Error(out.stderr)
	}
	admin.shell("cp " + first.work + "/deployer/id_ed25519* " + second.work + "/deployer")
	second.contains(second.directSSH("node-2", "true").stderr, "Permission denied (publickey")
}

// TestLockedBuilds builds again from cold caches, and without a network, with mmdebstrap and with apt.
func TestLockedBuilds(t *testing.T) {
	s := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(1), ServerOnly: true})
	s.write("min.hcl", s.deployer(0, "env", "show", "--source", "debian-min").stdout)
	s.write("child.hcl", "environment \"child\" {\n image {\n from = \"debian-min\"\n packages = [\"strace\"]\n }\n}")
	offline := func(status int, file string) output {
		return s.expect(status, s.command("env", "XDG_CACHE_HOME="+t.TempDir(), "unshare", "--net", tool("deployer"), "env", "build", "--fresh", file))
	}
	for _, file := range []string{"min.hcl", "child.hcl"} {
		if locked, again := s.deployer(0, "env", "lock", file).stdout, offline(0, file).stdout; locked != again {
			t.Errorf("%s gave %s, then %s", file, locked, again)
		}
	}
	s.contains(s.deployer(0, "env", "show", "--packages", "child").stdout, "strace:amd64")

	// Without the packages, it names those that today's mirror has in other versions.
	s.shell(`sed -i -e 's/\("strace:amd64": "\)/\10:old-/' -e 's/\("image": "sha256:\).\{8\}/\100000000/' child.lock`)
	s.check(os.Remove(filepath.Join(s.work, "child.lock.tar")))
	s.contains(s.deployer(1, "env", "build", "child.hcl").stderr, "package strace:amd64: 0:old-", "child.lock.tar is missing")

	s.write("dated.hcl", "environment \"dated\" {\n image {\n from = \"debian-min\"\n run = [\"date +%N > /now\"]\n }\n}")
	s.deployer(0, "env", "lock", "dated.hcl")
	s.contains(offline(1, "dated.hcl").stderr, "/now: content")
}

// TestLockedRPMs builds again once the repository has lost its packages.
func TestLockedRPMs(t *testing.T) {
	s := startSite(t, qemu.Config{Nodes: qemu.DefaultNodes(1), ServerOnly: true})
	s.cloudKernel()
	s.write("style.hcl", "environment \"style\" {\n image { oci = \""+s.enterpriseStyle()+"\" }\n}")
	locked := s.deployer(0, "env", "lock", "style.hcl").stdout
	s.shell("rm -r rpms/*")
	if again := s.deployer(0, "env", "build", "--fresh", "style.hcl").stdout; again != locked {
		t.Errorf("got %s, then %s", locked, again)
	}
}
