package build

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/images/tree"
)

func TestMain(m *testing.M) {
	Helper()
	if dir := os.Getenv(becomeNobodyEnv); dir != "" {
		fmt.Println("becoming nobody:", becomeNobody(dir))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

var sourceTime = time.Unix(1900000000, 42)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
}

// testTree is the source of a test's image.
type testTree struct {
	t *testing.T
	*tree.Archive
}

// bootable returns the least that passes inspection.
func bootable(t *testing.T) testTree {
	s := testTree{t, tree.NewArchive()}
	for _, name := range []string{"boot/vmlinuz-1", "boot/initrd.img-1", "lib/systemd/systemd", "lib/systemd/systemd-networkd", "usr/sbin/sshd"} {
		s.file(name, name)
	}
	s.put(tree.Entry{Path: "sbin/init", Type: tree.Symlink, Link: "/lib/systemd/systemd"}, "")
	return s
}

// withShell returns a bootable tree that can run steps.
func withShell(t *testing.T) testTree {
	s := bootable(t)
	s.install("busybox", "busybox-static")
	s.put(tree.Entry{Path: "bin/sh", Type: tree.Symlink, Link: "/usr/bin/busybox"}, "")
	return s
}

func (s testTree) put(e tree.Entry, content string) {
	e.ModTime = sourceTime
	must(s.t, s.Put(e, []byte(content)))
}

func (s testTree) file(name, content string) {
	s.put(tree.Entry{Path: name, Type: tree.File, Mode: 0o755}, content)
}

// install copies a program of the host to /usr/bin, with its libraries.
func (s testTree) install(program, debianPackage string) {
	s.t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	path, err := exec.LookPath(program)
	if err != nil {
		s.t.Fatalf("%v; install the %s package", err, debianPackage)
	}
	copyFile := func(from, to string) {
		content, err := os.ReadFile(from)
		must(s.t, err)
		s.file(to, string(content))
	}
	copyFile(path, "usr/bin/"+program)

	binary, err := elf.Open(path)
	must(s.t, err)
	static := binary.Section(".interp") == nil
	must(s.t, binary.Close())
	if static {
		return
	}
	libraries, err := exec.Command("ldd", path).Output()
	must(s.t, err)
	for word := range strings.FieldsSeq(string(libraries)) {
		if name, ok := strings.CutPrefix(word, "/"); ok {
			copyFile(word, name)
		}
	}
}

func (s testTree) tar() []byte {
	var b bytes.Buffer
	_, err := s.WriteTo(&b)
	must(s.t, err)
	return b.Bytes()
}

func (s testTree) recipe(run ...string) Recipe {
	return Recipe{Tarball: tempFile(s.t, s.tar()), Run: run}
}

func tempFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "root.tar")
	must(t, os.WriteFile(name, content, 0o644))
	return name
}

// watchTemp gives builds their own TMPDIR, which they must leave empty.
func watchTemp(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	})
}

// image is a built tree, by path.
type image struct {
	entries map[string]tree.Entry
	content map[string]string
	digest  string
}

func buildImage(t *testing.T, recipe Recipe) image {
	t.Helper()
	result, err := Build(t.Context(), recipe, Options{})
	must(t, err)
	var b bytes.Buffer
	size, err := result.WriteTo(&b)
	must(t, err)
	must(t, result.Close())
	if result.Size != size || result.System.KernelVersion != "1" {
		t.Errorf("wrote %d bytes of %+v", size, result)
	}
	built := image{entries: map[string]tree.Entry{}, content: map[string]string{}}
	for r := tree.NewReader(&b); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			built.digest = r.Digest()
			return built
		}
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		built.entries[e.Path], built.content[e.Path] = e, string(content)
	}
}
