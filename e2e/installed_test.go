//go:build vm

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/bootkit"
)

// installedLab has a deployer that is far from the checkout start a lab, and deploy to it.
func installedLab(t *testing.T, program string) (deployer func(args ...string) string) {
	s := &site{t: t, work: t.TempDir()}
	dir, err := os.MkdirTemp("", "lab")
	s.check(err)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = s.work, append(os.Environ(), "DEPLOYER_SERVER="+dir+"/deployer.sock", "XDG_CONFIG_HOME="+s.work)
		return cmd
	}
	deployer = func(args ...string) string { return s.expect(0, command(args...)).stdout }
	t.Cleanup(func() { s.check(errors.Join(command("lab", "down", "--dir", dir).Run(), os.RemoveAll(dir))) })
	deployer("lab", "up", "--nodes", "1", "--dir", dir)
	deployer("deploy", "-e", "debian-min", "-n", "node-1")
	s.contains(deployer("ssh", "node-1", "hostname"), "node-1")
	return deployer
}

func TestInstalledByGo(t *testing.T) {
	s := &site{t: t, work: t.TempDir()}
	// From a repository of the files as they are now. Other modules come from the usual cache.
	s.expect(0, exec.Command("bash", "-ec", `cache=$(go env GOMODCACHE); cp -r .. "$0/source"; cd "$0"; rm -rf source/{.git,.tools,bin}
		git -C source init -qb main; git -C source add -A; git -C source -c user.name=test -c user.email=test@localhost commit -qm test; git -C source tag v0.0.1
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$0/source.insteadOf" GIT_CONFIG_VALUE_0=https://github.com/deployer-hpc/deployer GIT_ALLOW_PROTOCOL=file
		export GOPRIVATE=github.com/deployer-hpc GOPROXY=file://$cache/cache/download GOSUMDB=off GOMODCACHE=$0/modules GOFLAGS=-modcacherw GOBIN=$0/bin
		CGO_ENABLED=0 go install github.com/deployer-hpc/deployer/cmd/...@v0.0.1`, s.work))
	s.contains(installedLab(t, s.work+"/bin/deployer")("version"), "v0.0.1")
}

// serviceSite is for a server inside a node, on an interface that leads nowhere.
const serviceSite = `ip link add none0 type dummy; ip addr add 198.51.100.1/24 dev none0; ip link set none0 up
mkdir -p /etc/deployer /var/lib/deployer/kit; cd /var/lib/deployer/kit
for f in undionly.kpxe snponly.efi shimx64.efi grubx64.efi kernel initrd %s %s; do echo x >$f; done
printf 'network "n" {\n interface = "none0"\n subnet = "198.51.100.0/24"\n}\n' >/etc/deployer/site.hcl
systemctl start deployer; for i in $(seq 60); do deployer env list && break; sleep 1; done
systemctl reload deployer; deployer env import /root/tiny.tar; deployer backup /root/backup.tar
grep -E '^(Uid|CapEff|NoNewPrivs|Seccomp):' /proc/$(systemctl show -P MainPID deployer)/status; stat -c %%U /var/lib/deployer/state.db
systemd-analyze security deployer | tail -n 1; journalctl -u deployer`

func TestInstalledFromTheDeb(t *testing.T) {
	s := &site{t: t, work: t.TempDir()}
	build := exec.Command("packaging/build", tool(""), s.work)
	build.Dir = ".."
	s.expect(0, build)
	s.contains(s.expect(0, &exec.Cmd{Path: "/bin/sh", Dir: s.work, Args: []string{"sh", "-ec", `rpm -qlp *.rpm; tar -tf *.tar.gz; mv *.deb deployer.deb; dpkg-deb -x deployer.deb root`}}).stdout,
		"\n/usr/share/man/man1/deployer-env-diff.1.gz\n", "\nusr/bin/deployer-agent\n")
	deployer := installedLab(t, filepath.Join(s.work, "root/usr/bin/deployer"))

	// The node has systemd, so the package and its unit can be tried there.
	s.check(os.WriteFile(s.work+"/root.tar", imagetest.System(t), 0o644))
	s.write("tiny.hcl", "environment \"tiny\" {\n image { tarball = \"root.tar\" }\n}")
	deployer("env", "build", s.work+"/tiny.hcl")
	deployer("env", "export", "tiny", "-o", s.work+"/tiny.tar")
	deployer("cp", s.work+"/deployer.deb", s.work+"/tiny.tar", "node-1:")
	out := deployer("ssh", "node-1", "set -e; dpkg -i deployer.deb\n"+fmt.Sprintf(serviceSite, bootkit.ID, bootkit.Versions))
	s.contains(out, "root/tiny@1", "CapEff:\t0000000000002400", "NoNewPrivs:\t1", "Seccomp:\t2", "\ndeployer\n")
	if strings.Contains(out, "Uid:\t0") || strings.Contains(out, "not answering") {
		t.Error("it runs as root, or lacks a capability")
	}
}
