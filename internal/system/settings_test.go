package system

import (
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/selinux"
)

func imageWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(dir+name), 0o755)
		if err := os.WriteFile(dir+name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func configure(t *testing.T, dir string, c Config, again bool) map[string]string {
	if _, err := Configure(dir, c, Local{MAC: "02:00:00:00:00:01", MountOptions: "defaults", Again: again}); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(name string, d fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(name); !d.IsDir() {
			files[name[len(dir):]] = string(data)
		}
		return nil
	})
	return files
}

var bootLink = Link{Addr: netip.MustParsePrefix("192.0.2.11/24"), MTU: 1500}

func TestSettingsComeAndGo(t *testing.T) {
	dir := imageWith(t, map[string]string{
		networkdPrograms[0]: "", "/etc/environment": "PATH=\"/opt/cuda:/bin\"\n", "/etc/chrony.conf": "pool example.org\n",
		"/etc/ssh/sshd_config": "PermitRootLogin no\n", "/usr/lib64/mpich/bin/mpirun": "",
	})
	plain := Config{Links: []Link{bootLink}, ClusterKey: "key"}
	before := configure(t, dir, plain, false)
	rich := plain
	rich.Links = []Link{bootLink, {Addr: netip.MustParsePrefix("198.51.100.1/24"), MTU: 65520, InfiniBand: "ib0"}}
	rich.MPI, rich.NTP, rich.Swap, rich.Governor = MPI{Stack: "mpich", Transport: "ib"}, []string{"ntp"}, 1<<20, "powersave"
	during := configure(t, dir, rich, true)
	for name, want := range map[string]string{
		"/etc/environment": `PATH="/usr/lib64/mpich/bin:/opt/cuda:/bin"`, "/etc/chrony.conf": "server ntp iburst", swapFile: "SWAPSPACE2",
		networkdDir + "00-deployer-ib0.network": "Mode=connected", "/etc/ssh/sshd_config": "prohibit-password",
	} {
		if strings.Count(during[name], want) != 1 {
			t.Errorf("%s should have %q once:\n%.500s", name, want, during[name])
		}
	}
	if after := configure(t, dir, plain, true); !maps.Equal(before, after) {
		t.Errorf("the system was\n%q\nand is now\n%q", before, after)
	}
}

func TestAnAccountWinsOverTheImagesAndIsLabelled(t *testing.T) {
	dir := imageWith(t, map[string]string{
		networkdPrograms[0]: "", "/etc/passwd": "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh\n", "/etc/selinux/config": "SELINUX=enforcing\n",
		"/etc/selinux/targeted/contexts/files/file_contexts": "/.* system_u:object_r:etc_t:s0\n/home/[^/]+ -d system_u:object_r:user_home_dir_t:s0\n",
	})
	files := configure(t, dir, Config{Links: []Link{bootLink}, AuthorizedKeys: []string{"ssh-ed25519 mine"}, ClusterKey: "key", Account: &Account{"me", 1000, 50, "/home/me"}}, false)
	if !strings.Contains(files["/etc/passwd"], "/bin/sh\nme:x:1000:50::/home/me:/bin/sh\nubuntu") || files[accountKeysDir+"me"] != "ssh-ed25519 mine\n" {
		t.Errorf("got %q", files)
	}
	for name, want := range map[string]string{"/home/me": "user_home_dir_t", "/home": "etc_t", clusterKeyFile + ".me": "etc_t"} {
		var st unix.Stat_t
		label := make([]byte, 100)
		_, err := unix.Getxattr(dir+name, selinux.Attribute, label)
		if _ = unix.Stat(dir+name, &st); !strings.Contains(string(label), want) || (st.Uid == 1000) != (name != "/home") {
			t.Errorf("%s has the owner %d and the label %q (%v)", name, st.Uid, label, err)
		}
	}
}

func TestAVLANCannotOutgrowItsPort(t *testing.T) {
	err := CheckLinks([]Link{bootLink, {Addr: netip.MustParsePrefix("198.51.100.1/24"), MTU: 9000, VLAN: 7}})
	if err == nil || !strings.Contains(err.Error(), "VLAN 7 cannot have MTU 9000") {
		t.Errorf("got %v", err)
	}
}
