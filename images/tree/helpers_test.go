package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

type item struct {
	Entry
	Content string
}

func writeTree(t failer, items []item) []byte {
	t.Helper()
	var b bytes.Buffer
	w := NewWriter(&b)
	for _, it := range items {
		must(t, w.WriteEntry(it.Entry))
		_, err := io.WriteString(w, it.Content)
		must(t, err)
	}
	must(t, w.Close())
	return b.Bytes()
}

func readTree(data []byte) (items []item, digest string, err error) {
	r := NewReader(bytes.NewReader(data))
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return items, r.Digest(), nil
		}
		if err != nil {
			return nil, "", err
		}
		content, err := io.ReadAll(r)
		if err != nil {
			return nil, "", err
		}
		items = append(items, item{e, string(content)})
	}
}

// member is an entry of a tar that another program made.
type member struct {
	tar.Header
	content string
}

func dir(name string) member {
	return member{Name: name, Typeflag: tar.TypeDir, Mode: 0o755}
}

func file(name, content string) member {
	return member{tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(content))}, content}
}

func symlink(name, target string) member {
	return member{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
}

func hardLink(name, target string) member {
	return member{Name: name, Typeflag: tar.TypeLink, Linkname: target}
}

func (m member) with(records map[string]string) member {
	m.PAXRecords = records
	return m
}

func foreignTar(t failer, members ...member) []byte {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, m := range members {
		must(t, w.WriteHeader(&m.Header))
		_, err := io.WriteString(w, m.content)
		must(t, err)
	}
	must(t, w.Close())
	return b.Bytes()
}

func canonicalize(data []byte) ([]byte, error) {
	var b bytes.Buffer
	err := Canonicalize(&b, bytes.NewReader(data), int64(len(data)))
	return b.Bytes(), err
}

// imported returns the canonical form of a tar, by path.
func imported(t failer, data []byte) map[string]item {
	t.Helper()
	data, err := canonicalize(data)
	must(t, err)
	items, _, err := readTree(data)
	must(t, err)
	byPath := map[string]item{}
	for _, it := range items {
		byPath[it.Path] = it
	}
	return byPath
}

func gnuTar(t *testing.T, input []byte, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("tar", args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("tar %q: %v\n%s", args, err, &stderr)
	}
	return out
}
