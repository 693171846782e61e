package capture

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
)

func must(t rapid.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// node is a tree that GNU tar has unpacked, and a store with the image that it is compared with.
type node struct {
	rapid.TB
	dir   string
	store *images.Store
	image *images.Reader
}

func newNode(t rapid.TB, dir string, image, onDisk []byte) *node {
	store, err := images.OpenStore(filepath.Join(dir, "store"))
	must(t, err)
	n := &node{TB: t, dir: filepath.Join(dir, "root"), store: store}
	n.image = n.keep(image)
	must(t, os.Mkdir(n.dir, 0o755))
	tar := exec.Command("tar", "-xp", "--numeric-owner", "--xattrs", "--xattrs-include=*", "-C", n.dir)
	tar.Stdin = bytes.NewReader(onDisk)
	if out, err := tar.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return n
}

func (n *node) keep(tar []byte) *images.Reader {
	m, err := n.store.Import(context.Background(), bytes.NewReader(tar))
	must(n, err)
	r, err := n.store.Open(m.Digest)
	must(n, err)
	return r
}

func (n *node) scan(q Request) []byte {
	q.Image = n.image.Files
	request, err := q.Encode()
	must(n, err)
	var answer bytes.Buffer
	must(n, Scan(n.dir, nil, bytes.NewReader(request), &answer))
	return answer.Bytes()
}

func (n *node) receive(answer []byte, use func(*Result)) error {
	spool, err := n.store.NewSpool()
	must(n, err)
	defer spool.Close()
	r, err := Receive(bytes.NewReader(answer), n.image, spool)
	if err == nil {
		use(r)
	}
	return err
}

func (n *node) snapshot(q Request) (taken *images.Reader, report Report) {
	must(n, n.receive(n.scan(q), func(r *Result) {
		a, err := r.Tree()
		must(n, err)
		var tar bytes.Buffer
		_, err = a.WriteTo(&tar)
		must(n, err)
		taken, report = n.keep(tar.Bytes()), r.Report
	}))
	return taken, report
}

// The two trees draw on the same names, so paths change their kind, and links are made and broken.
func TestAnyTreeComesOfAnyImage(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		must(t, err)
		defer os.RemoveAll(dir)
		before, after := imagetest.Files().Draw(t, "before"), imagetest.Files().Draw(t, "after")
		if rapid.Bool().Draw(t, "related") {
			before = after[:rapid.IntRange(0, len(after)).Draw(t, "shared")]
		}
		want := imagetest.System(t, after...)
		n := newNode(t, dir, imagetest.System(t, before...), want)
		got, _ := n.snapshot(Request{})
		if d := images.Diff(n.keep(want).Files, got.Files); d != nil {
			t.Fatal(d)
		}
	})
}

func TestRules(t *testing.T) {
	file := func(name, text string) imagetest.File { return imagetest.Regular(name, []byte(text)) }
	n := newNode(t, t.TempDir(),
		imagetest.System(t, file("log/old", "image"), file("id", "image"), file("doc/a", "image")),
		imagetest.System(t, file("log/old", "node"), file("log/app/new", "node"), file("id", "node"), file("doc/a", "image"),
			file("list", "/list\n/new/[x]\n"), file("new/[x]", "ours"), file("src/a.o", "node"), file("src/a.c", "node")))
	got, report := n.snapshot(Request{Rules: []Rule{{"why", []string{"/log/**", "/i?"}}}, List: Rule{"ours", []string{"/list"}}, Exclude: []string{"*.o", "/doc", "/typo"}})
	if d, want := fmt.Sprint(images.Diff(n.image.Files, got.Files)), "[/doc: removed /doc/a: removed /log/app: added /src: added /src/a.c: added]"; d != want {
		t.Errorf("got %s, want %s", d, want)
	}
	if d, want := fmt.Sprint(report.LeftOut), `[{why [/log/** /i?]} {ours [/list /new/\[x]]} {excluded [*.o /doc]} {excluded, but not on the node [/typo]}]`; d != want {
		t.Errorf("got %s, want %s", d, want)
	}
}

func TestAFileThatKeepsChangingIsNamed(t *testing.T) {
	image := imagetest.System(t)
	n := newNode(t, t.TempDir(), image, image)
	f, err := os.Create(filepath.Join(n.dir, "db"))
	must(t, err)
	defer f.Close()
	must(t, f.Truncate(2*frameTarget))
	request, err := Request{Image: n.image.Files}.Encode()
	must(t, err)
	var answer bytes.Buffer
	// It is written to whenever a part of it is sent.
	must(t, Scan(n.dir, nil, bytes.NewReader(request), writerFunc(func(p []byte) (int, error) {
		_, err := f.Write([]byte{1})
		must(t, err)
		return answer.Write(p)
	})))
	must(t, n.receive(answer.Bytes(), func(r *Result) {
		if !slices.Equal(r.Torn, []string{"/db"}) {
			t.Errorf("torn: %q", r.Torn)
		}
	}))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestANodeCanSayAnything(t *testing.T) {
	n := newNode(t, t.TempDir(), imagetest.System(t), imagetest.System(t, imagetest.Regular("a/b", []byte("text"))))
	answer := n.scan(Request{})
	for size := range len(answer) {
		if n.receive(answer[:size], func(*Result) {}) == nil {
			t.Fatalf("%d of %d bytes pass for a whole answer", size, len(answer))
		}
	}
	for name, c := range map[string]Change{
		"outside":         {Path: "../x", Type: '5'},
		"unknown content": {Path: "x", Type: '0', Size: 5, At: notSent},
		"beyond the data": {Path: "x", Type: '0', Size: 5, At: 1 << 40},
		"link to nothing": {Path: "x", Type: '1', Link: "y"},
	} {
		var answer bytes.Buffer
		w := newFrameWriter(&answer)
		must(t, w.send(message{Change: &c}))
		must(t, w.send(message{Report: &Report{}}))
		must(t, n.receive(answer.Bytes(), func(r *Result) {
			a, err := r.Tree()
			if err == nil {
				_, err = a.WriteTo(io.Discard)
			}
			if err == nil {
				t.Errorf("%s: accepted", name)
			}
		}))
	}
}
