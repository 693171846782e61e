package tree

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

var (
	when     = time.Unix(1700000000, 123456789)
	longName = strings.Repeat("n", 200) + "\xff"
	userACL  = acl{{aclOwner, 6, aclNoID}, {aclNamedUser, 4, 0}, {aclGroup, 4, aclNoID}, {aclMask, 4, aclNoID}, {aclOther, 0, aclNoID}}
)

// extractable needs no privileges to extract.
func extractable() []item {
	xattrs := []Xattr{{AccessACL, userACL.encode()}, {"user.a=b%", "\x00\n\xff"}, {"user.empty", ""}}
	return []item{
		{Path: ".", Type: Dir, Mode: 0o755, ModTime: when},
		{Path: "a", Type: Dir, Mode: 0o1777, ModTime: when},
		{Entry{Path: "a/" + longName, Type: File, Mode: 0o640, UID: 1 << 31, GID: 7, ModTime: when, Size: 5, Xattrs: xattrs}, "hello"},
		{Path: "a-fifo", Type: FIFO, Mode: 0o600, ModTime: time.Unix(1, 0)},
		{Path: "hard", Type: HardLink, Link: "a/" + longName, Mode: 0o640, UID: 1 << 31, GID: 7, ModTime: when},
		{Path: "soft\xfe", Type: Symlink, Mode: 0o777, Link: "a/" + longName, ModTime: when},
	}
}

// If this fails, every stored image has lost its identity. Mend the encoding, not the digest.
func TestGoldenDigest(t *testing.T) {
	const golden = "sha256:8f2475b0da4d7f153c8c944d3799b9b6953e6cb4320ef8e3db008a5095222f6d"
	items := append(extractable(),
		item{Path: "tty", Type: Char, Mode: 0o620, Major: 4, Minor: 1 << 19, ModTime: time.Unix(-2, 5)},
		item{Path: "vda", Type: Block, Mode: 0o660, Major: 254, ModTime: time.Unix(1<<33, 0)},
	)
	data := writeTree(t, items)
	got, digest, err := readTree(data)
	must(t, err)
	if sum := fmt.Sprintf("sha256:%x", sha256.Sum256(data)); sum != golden || digest != golden {
		t.Errorf("the tar's hash is %s and its digest %s, want %s", sum, digest, golden)
	}
	if diff := cmp.Diff(items, got); diff != "" {
		t.Error(diff)
	}
}

func TestGNUTarExtracts(t *testing.T) {
	root := t.TempDir()
	items := extractable()
	gnuTar(t, writeTree(t, items), "-x", "--no-same-owner", "--xattrs", "--xattrs-include=*", "-C", root)

	name := filepath.Join(root, "soft\xfe")
	content, err := os.ReadFile(name)
	must(t, err)
	info, err := os.Stat(name)
	must(t, err)
	link, err := os.Stat(filepath.Join(root, "hard"))
	must(t, err)
	if string(content) != "hello" || !info.ModTime().Equal(when) || !os.SameFile(info, link) {
		t.Errorf("content %q, time %v, linked %v", content, info.ModTime(), os.SameFile(info, link))
	}
	for _, x := range items[2].Xattrs {
		value := make([]byte, 100)
		n, err := unix.Getxattr(name, x.Name, value)
		if err != nil || string(value[:n]) != x.Value {
			t.Errorf("%s is %q, %v; want %q", x.Name, value[:max(n, 0)], err, x.Value)
		}
	}
}

func TestWriterCountsContent(t *testing.T) {
	w := NewWriter(io.Discard)
	must(t, w.WriteEntry(Entry{Path: ".", Type: Dir}))
	must(t, w.WriteEntry(Entry{Path: "f", Type: File, Size: 2}))
	_, err := w.Write([]byte("abc"))
	wantError(t, err, "longer than its size")
	wantError(t, w.Close(), "2 bytes short")
}

func TestLimits(t *testing.T) {
	wantError(t, (&usage{entries: MaxEntries}).add(Entry{}), "entries")
	wantError(t, (&usage{size: 1}).add(Entry{Size: MaxSize}), "1024 GiB")
	wantError(t, (&usage{metadata: MaxMetadata}).add(Entry{Path: "a"}), "names and attributes")
	wantError(t, checkEntry(Entry{Path: "a\x00b", Type: File, ModTime: when}), "NUL")
}
