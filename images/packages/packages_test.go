package packages

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func listOf(t *testing.T, root string) List {
	t.Helper()
	list, err := Read(func(path string) (io.ReadCloser, error) { return os.Open(filepath.Join(root, path)) })
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func run(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestAsDpkgListsThem(t *testing.T) {
	want := List{}
	for line := range strings.Lines(run(t, "/", `dpkg-query -Wf '${db:Status-Status} ${Package}:${Architecture} ${Version}\n'`)) {
		if f := strings.Fields(line); f[0] != "config-files" && f[0] != "not-installed" {
			want[f[1]] = f[2]
		}
	}
	if d := Diff(want, listOf(t, "/")); d != nil || len(want) == 0 {
		t.Error(d)
	}
}

func TestWhatRPMInstalled(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, `for version in 1.0 2.0; do
			printf 'Name: k\nEpoch: 3\nVersion: %s\nRelease: 7.el9\nSummary: s\nLicense: MIT\nBuildArch: noarch\n%%description\n%%files\n' $version >k.spec
			rpmbuild --quiet -bb -D "_topdir $PWD" k.spec
		done
		rpm --dbpath $PWD/var/lib/rpm --justdb --nodeps --force-debian -i RPMS/*/*`)
	if got := fmt.Sprint(listOf(t, dir)); got != "map[k:noarch:3:1.0-7.el9 3:2.0-7.el9]" {
		t.Error(got)
	}
}

func TestAnyHeader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := header(rapid.SliceOf(rapid.SampledFrom([]byte{0, 0, 0, 1, 0xff})).Draw(t, "header"))
		if text := h.text(0); strings.Contains(text, "\x00") || len(text) > len(h) {
			t.Fatalf("%q", text)
		}
	})
}
