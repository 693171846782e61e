package build

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/deployer-hpc/deployer/images/tree"
)

const (
	// cap_net_raw=ep
	capability = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	// user::rwx,user:1000:r--,group::r-x,mask::r-x,other::r-x
	acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe8\x03\x00\x00" +
		"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x05\x00\xff\xff\xff\xff"
)

var (
	label         = tree.Xattr{Name: "security.selinux", Value: "system_u:object_r:bin_t:s0\x00"}
	settableAttrs = []tree.Xattr{
		{Name: "security.capability", Value: capability}, {Name: tree.AccessACL, Value: acl}, {Name: "user.note", Value: "kept"},
	}
)

func TestStepsKeepTheSource(t *testing.T) {
	watchTemp(t)
	source := withShell(t)
	attrs := append([]tree.Xattr{label}, settableAttrs...)
	tree.SortXattrs(attrs)
	source.put(tree.Entry{Path: "d", Type: tree.Dir, Mode: 0o2500, UID: 7, GID: 8, Xattrs: []tree.Xattr{{Name: tree.DefaultACL, Value: acl}}}, "")
	source.put(tree.Entry{Path: "d/all\xff", Type: tree.File, Mode: 0o6755, UID: 65534, GID: 42, Xattrs: attrs}, "x")
	source.put(tree.Entry{Path: "d/link", Type: tree.HardLink, Link: "d/all\xff"}, "")
	source.put(tree.Entry{Path: "d/locked", Type: tree.File, UID: 9}, "x")
	source.put(tree.Entry{Path: "d/fifo", Type: tree.FIFO, Mode: 0o600}, "")
	source.put(tree.Entry{Path: "d/soft", Type: tree.Symlink, Link: "/nowhere", UID: 3, Xattrs: []tree.Xattr{label}}, "")
	source.put(tree.Entry{Path: "dev/sda", Type: tree.Block, Mode: 0o660, GID: 6, Major: 8, Xattrs: []tree.Xattr{label}}, "")
	source.put(tree.Entry{Path: "dev/sdb", Type: tree.HardLink, Link: "dev/sda"}, "")
	source.put(tree.Entry{Path: "etc/resolv.conf", Type: tree.Symlink, Link: "../run/resolv.conf"}, "")
	source.put(tree.Entry{Path: "proc", Type: tree.Dir, Mode: 0o555}, "")
	source.put(tree.Entry{Path: "tmp", Type: tree.Dir, Mode: 0o1777}, "")
	source.file("etc/hosts", "the image's own\n")

	want, got := buildImage(t, source.recipe()), buildImage(t, source.recipe("true"))
	if got.digest != want.digest {
		t.Errorf("a step that does nothing changed the tree: %s", cmp.Diff(want.entries, got.entries))
	}
}

func TestStepsChangeTheTree(t *testing.T) {
	watchTemp(t)
	source := withShell(t)
	source.install("setcap", "libcap2-bin")
	source.install("setfacl", "acl")
	source.install("setfattr", "attr")
	source.put(tree.Entry{Path: "labelled", Type: tree.File, Mode: 0o644, Xattrs: []tree.Xattr{label}}, "old")
	source.put(tree.Entry{Path: "moved", Type: tree.Char, Mode: 0o600, Major: 1, Minor: 3}, "")
	source.put(tree.Entry{Path: "removed", Type: tree.Char}, "")
	recipe := source.recipe(
		"echo hi > /a; ln /a /b; chown 12:34 /a; chmod 4755 /a",
		"setcap cap_net_raw=ep /a; setfacl -m u:1000:r /a; setfattr -n user.note -v kept /a",
		"sed -i s/old/new/ /labelled; mv /moved /null; rm /removed; sleep 1000 &",
	)
	built := buildImage(t, recipe)
	for _, want := range []tree.Entry{
		{Path: "a", Type: tree.File, Mode: 0o4755, UID: 12, GID: 34, Size: 3, Xattrs: settableAttrs},
		{Path: "b", Type: tree.HardLink, Link: "a", Mode: 0o4755, UID: 12, GID: 34},
		{Path: "labelled", Type: tree.File, Mode: 0o644, Size: 3, Xattrs: []tree.Xattr{label}},
		{Path: "null", Type: tree.Char, Mode: 0o600, Major: 1, Minor: 3},
	} {
		want.ModTime = epoch
		if diff := cmp.Diff(want, built.entries[want.Path]); diff != "" {
			t.Error(diff)
		}
	}
	if built.entries["moved"].Type != 0 || built.entries["removed"].Type != 0 {
		t.Error("a device came back")
	}
	if buildImage(t, recipe).digest != built.digest {
		t.Error("a second build differs")
	}
}

func TestStepsAreApartFromTheHost(t *testing.T) {
	watchTemp(t)
	t.Setenv("PRIVATE", "of the host")
	t.Setenv("http_proxy", "http://127.0.0.1:1")
	outside := t.TempDir()
	source := withShell(t)
	source.put(tree.Entry{Path: "out", Type: tree.Symlink, Link: outside}, "")
	source.file("out/file", "inside")
	source.file("etc/hosts", "own\n")
	built := buildImage(t, source.recipe(
		`echo "$(hostname) $(id -u) $$ $PRIVATE$http_proxy $(head -c 3 /dev/zero | wc -c)" > /out/seen`,
		"grep -q '/proc/sys proc ro,' /proc/mounts; cp /etc/resolv.conf /resolver; echo added >> /etc/hosts",
	))

	if left, err := os.ReadDir(outside); err != nil || len(left) > 0 {
		t.Errorf("written outside the tree: %v, %v", left, err)
	}
	if got := built.content[filepath.Join(outside[1:], "seen")]; got != "localhost 0 1 http://127.0.0.1:1 3\n" {
		t.Errorf("the step saw %q", got)
	}
	resolver, err := os.ReadFile("/etc/resolv.conf")
	must(t, err)
	if !strings.Contains(built.content["resolver"], string(resolver)) || built.entries[resolvConf].Type != 0 {
		t.Error("the host's resolv.conf was not there for just the steps")
	}
	if got := built.content["etc/hosts"]; got != "own\nadded\n" {
		t.Errorf("/etc/hosts is %q", got)
	}
}

const leaveOthersFiles = "mkdir -p /x/y; chown -R 5:5 /x; chmod 0 /x"

func TestStepsFail(t *testing.T) {
	watchTemp(t)
	var log strings.Builder
	recipe := withShell(t).recipe(leaveOthersFiles, "seq 100; false; touch /after", "echo third")
	_, err := Build(t.Context(), recipe, Options{Log: &log})
	wantError(t, err, "run step 2 of 3 (seq 100; false; touch /after): exit status 1\n  81\n", "\n  100")
	if !strings.HasPrefix(log.String(), "1\n2\n") || !strings.HasSuffix(log.String(), "100\n") {
		t.Errorf("the log is %q", &log)
	}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestStepsAreCancelled(t *testing.T) {
	watchTemp(t)
	recipe := withShell(t).recipe(leaveOthersFiles + "; sleep 1000 & echo waiting; sleep 1000")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, when := range []string{"during a step", "before the start"} {
		if _, err := Build(ctx, recipe, Options{Log: writerFunc(cancel)}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", when, err)
		}
	}
}
