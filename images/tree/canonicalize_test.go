package tree

import (
	"archive/tar"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCanonicalize(t *testing.T) {
	type listing = map[string]string
	for name, c := range map[string]struct {
		members []member
		want    listing
	}{
		"prefixes and missing parents": {
			[]member{file("/a/b//c", "1"), file("./d", "2")},
			listing{"a": "dir", "a/b": "dir", "a/b/c": "1", "d": "2"},
		},
		"a link sorts before its target": {
			[]member{file("z", "1"), hardLink("m", "./z"), hardLink("a", "/m")},
			listing{"a": "1", "m": "= a", "z": "= a"},
		},
		"a link's target is replaced": {
			[]member{file("a", "old"), hardLink("b", "a"), hardLink("c", "a"), file("a", "new"), hardLink("a", "a")},
			listing{"a": "new", "b": "old", "c": "= b"},
		},
		"a directory is repeated or replaced": {
			[]member{file("a/f", "1"), dir("a"), file("b/f", "2"), hardLink("c", "b/f"), file("b", "3")},
			listing{"a": "dir", "a/f": "1", "b": "3", "c": "2"},
		},
		"symbolic links stay inside": {
			[]member{symlink("abs", "/usr"), symlink("up", "../../../usr"), file("abs/a", "1"), file("up/b", "2"), hardLink("z", "up/a")},
			listing{"abs": "-> /usr", "up": "-> ../../../usr", "usr": "dir", "usr/a": "1", "usr/b": "2", "z": "= usr/a"},
		},
		"a file replaces a symbolic link, not its target": {
			[]member{file("a", "1"), symlink("b", "a"), file("b", "2")},
			listing{"a": "1", "b": "2"},
		},
		"a global header": {
			[]member{{Typeflag: tar.TypeXGlobalHeader, PAXRecords: listing{"comment": "git"}}, file("a", "1")},
			listing{"a": "1"},
		},
		"machine identity": {
			[]member{
				file("etc/ssh/ssh_host_rsa_key", "k"), file("etc/ssh/sshd_config", "c"), file("etc/hostname", "h"),
				file("etc/machine-id", "id"), hardLink("var/lib/dbus/machine-id", "etc/machine-id"),
				file("var/lib/systemd/random-seed", "r"), file("var/lib/systemd/credential.secret", "s"),
			},
			listing{
				"etc": "dir", "etc/ssh": "dir", "etc/ssh/sshd_config": "c", "etc/machine-id": "",
				"var": "dir", "var/lib": "dir", "var/lib/dbus": "dir", "var/lib/systemd": "dir",
			},
		},
		"D-Bus's link to the machine id": {
			[]member{symlink("var/lib/dbus/machine-id", "/etc/machine-id")},
			listing{"var": "dir", "var/lib": "dir", "var/lib/dbus": "dir", "var/lib/dbus/machine-id": "-> /etc/machine-id"},
		},
	} {
		got := listing{}
		for path, it := range imported(t, foreignTar(t, c.members...)) {
			got[path] = map[Type]string{Dir: "dir", File: it.Content, HardLink: "= " + it.Link, Symlink: "-> " + it.Link}[it.Type]
		}
		delete(got, ".")
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestCanonicalizeRefuses(t *testing.T) {
	for want, members := range map[string][]member{
		`".." is not allowed`:   {file("a/../../b", "")},
		`its link target: ".."`: {hardLink("a", "../b")},
		"not an earlier file":   {hardLink("a", "b")},
		"not a directory":       {file("a", ""), file("a/b", "")},
		"too many levels":       {symlink("a", "a"), file("a/b", "")},
		"root must be":          {file(".", "")},
		"longer than 4095":      {symlink("a", strings.Repeat("d/", 2047)), file("a/bb", "")},
		"/etc/passwd":           {file("a", "").with(map[string]string{"SCHILY.acl.access": "user:root:r--"})},
	} {
		_, err := canonicalize(foreignTar(t, members...))
		wantError(t, err, want)
	}
}

func TestAttributeSpellings(t *testing.T) {
	list := acl{
		{aclOwner, 7, aclNoID}, {aclNamedUser, 4, 5}, {aclNamedUser, 6, 1234}, {aclGroup, 5, aclNoID},
		{aclNamedGroup, 1, 77}, {aclMask, 7, aclNoID}, {aclOther, 0, aclNoID},
	}.encode()
	for name, c := range map[string]struct {
		records map[string]string
		want    []Xattr
	}{
		"GNU ACL": {
			map[string]string{
				"SCHILY.acl.access":  "user::rwx\ngroup::r-x\nother::r-x\n",
				"SCHILY.acl.default": "user::rwx\nuser:ann:rw-\t#effective:r--\nuser:5:r--\ngroup::r-x\ngroup:lab:--x\nmask::rwx\nother::---\n",
			},
			[]Xattr{{DefaultACL, list}},
		},
		"star ACL": {
			map[string]string{"SCHILY.acl.access": "user::rwx,group::r-x,other::---,user:x:rw-:1234,user:y:r--:5,group:lab:--x:77,mask::rwx"},
			[]Xattr{{AccessACL, list}},
		},
		"binary before text": {
			map[string]string{"SCHILY.acl.access": "user:unknown:r--", schilyXattr + AccessACL: list},
			[]Xattr{{AccessACL, list}},
		},
		"label": {map[string]string{redHatLabel: "u:r:t:s0"}, []Xattr{{"security.selinux", "u:r:t:s0\x00"}}},
		"bsdtar": {
			map[string]string{libarchiveXattr + "user.a%20b": "aGk", schilyXattr + "user.a%20b": "hi", libarchiveXattr + "com.apple.quarantine": "aGk"},
			[]Xattr{{"user.a b", "hi"}},
		},
	} {
		got := imported(t, foreignTar(t, dir("d").with(c.records), file("etc/passwd", "ann:x:1234:1::/:\n"), file("etc/group", "lab:x:77:\n")))
		if diff := cmp.Diff(c.want, got["d"].Xattrs); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestGNUTarSparseFiles(t *testing.T) {
	root := t.TempDir()
	want := make([]byte, 3<<20)
	for _, name := range []string{"a\xff", longName} {
		f, err := os.Create(filepath.Join(root, name))
		must(t, err)
		for at := 1 << 16; at < 2<<20; at += 1 << 16 {
			copy(want[at:], "island")
			_, err = f.WriteAt([]byte("island"), int64(at))
			must(t, err)
		}
		must(t, f.Truncate(int64(len(want))))
		must(t, f.Close())
	}
	must(t, os.WriteFile(filepath.Join(root, "between"), []byte("plain"), 0o644))

	for _, format := range [][]string{{"-Hgnu", "--label=x"}, {"-Hpax", "--sparse-version=0.0"}, {"-Hpax", "--sparse-version=0.1"}, {"-Hpax", "--sparse-version=1.0"}} {
		data := gnuTar(t, nil, append(format, "-c", "--sparse", "--sort=name", "-C", root, ".")...)
		if len(data) > len(want) {
			t.Fatalf("%v: the tar is not sparse", format)
		}
		got := imported(t, data)
		if len(got) != 4 || got["a\xff"].Content != string(want) || got[longName].Content != string(want) || got["between"].Content != "plain" {
			t.Errorf("%v: the files differ", format)
		}
	}
}
