package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestReaderRefuses(t *testing.T) {
	attr := func(name, value string) member {
		return file("a", "").with(map[string]string{schilyXattr + name: value})
	}
	for _, c := range []struct {
		want    string
		members []member
	}{
		{"appears twice", []member{file("a", ""), file("a", "")}},
		{"appears twice", []member{dir(".")}},
		{"out of order", []member{file("b", ""), file("a", "")}},
		{"out of order", []member{dir("a"), file("a-b", ""), file("a/b", "")}},
		{"parent", []member{file("a/b", "")}},
		{"parent", []member{symlink("a", "/etc"), file("a/b", "")}},
		{"not clean", []member{file("../a", "")}},
		{"not clean", []member{file("/a", "")}},
		{"not clean", []member{dir("a"), file("a//b", "")}},
		{"hard link", []member{hardLink("a", "b"), file("b", "")}},
		{"hard link", []member{dir("a"), hardLink("b", "a")}},
		{"hard link", []member{file("a", ""), hardLink("b", "a"), hardLink("c", "b")}},
		{"longer than 255", []member{file(strings.Repeat("a", 256), "")}},
		{"longer than 4095", []member{file(strings.Repeat("a/", 2048)+"a", "")}},
		{"longer than 4095", []member{symlink("a", strings.Repeat("a", 4096))}},
		{"target is empty", []member{symlink("a", "")}},
		{"4 KiB", []member{attr("user.abcd", strings.Repeat("x", 4041))}},
		{"cannot hold", []member{attr("system.data", "x")}},
		{"version 2 ACL", []member{attr(AccessACL, "x")}},
		{"lacks", []member{attr(AccessACL, userACL[:2].encode())}},
		{"is text", []member{file("a", "").with(map[string]string{"SCHILY.acl.access": "user::rw-"})}},
		{"32 bits", []member{{Name: "a", Uid: 1 << 32}}},
		{"device number", []member{{Name: "a", Typeflag: tar.TypeChar, Devmajor: 4096}}},
		{"tar type", []member{{Name: "a", Typeflag: 'M'}}},
	} {
		_, _, err := readTree(foreignTar(t, append([]member{dir("./")}, c.members...)...))
		wantError(t, err, c.want)
	}

	_, _, err := readTree(foreignTar(t, dir("a")))
	wantError(t, err, "first entry")
	_, _, err = readTree(foreignTar(t))
	wantError(t, err, "empty")
	_, _, err = readTree(bytes.Repeat(foreignTar(t, dir(".")), 2))
	wantError(t, err, "after the end")
	_, _, err = readTree(foreignTar(t, dir("."), attr("user.abcd", strings.Repeat("x", 4040))))
	must(t, err)
}

func TestTruncation(t *testing.T) {
	data := writeTree(t, extractable())
	for size := 0; size < len(data); size += 64 {
		if _, _, err := readTree(data[:size]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("reading %d of %d bytes: %v", size, len(data), err)
		}
		if _, err := canonicalize(data[:size]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("importing %d of %d bytes: %v", size, len(data), err)
		}
	}
}

func TestDigestIgnoresEncodingAndSkipping(t *testing.T) {
	_, want, err := readTree(foreignTar(t, dir("."), file("a", "content"), hardLink("b", "a")))
	must(t, err)

	a := file("./a", "content")
	a.Format, a.Uname = tar.FormatGNU, "root"
	r := NewReader(bytes.NewReader(append(foreignTar(t, dir("./"), a, hardLink("./b", "./a")), make([]byte, 8192)...)))
	for err == nil {
		if r.Digest() != "" {
			t.Fatal("there is a digest before the end")
		}
		_, err = r.Next()
	}
	if !errors.Is(err, io.EOF) || r.Digest() != want {
		t.Errorf("got %s, %v; want %s", r.Digest(), err, want)
	}
}
