package tree

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// layerOf takes "dir/", "name=content", "name -> target" and "name => hard link's target".
func layerOf(items ...string) *io.SectionReader {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, item := range items {
		name, content, _ := strings.Cut(item, "=")
		h := &tar.Header{Name: name, Size: int64(len(content))}
		for arrow, kind := range map[string]byte{" -> ": tar.TypeSymlink, " => ": tar.TypeLink} {
			if name, target, ok := strings.Cut(item, arrow); ok {
				h, content = &tar.Header{Name: name, Linkname: target, Typeflag: kind}, ""
			}
		}
		_ = w.WriteHeader(h)
		_, _ = io.WriteString(w, content)
	}
	_ = w.Close()
	return io.NewSectionReader(bytes.NewReader(b.Bytes()), 0, int64(b.Len()))
}

func TestLayers(t *testing.T) {
	for want, layers := range map[string][][]string{
		"d d/new=2":          {{"d/old=1", "d/sub/old=1"}, {"d/new=2", "d/.wh..wh..opq"}},
		"b=1":                {{"a=1", "b => a"}, {".wh.a"}},
		"a=2 b=1":            {{"a=1", "b => a"}, {"a=2"}},
		"a=2":                {{"a=1"}, {"a=2", ".wh.a"}},
		"d d/y=2":            {{"d/x=1"}, {".wh.d"}, {"d/y=2"}},
		"a=1 c=1":            {{"a=1"}, {"c => a"}},
		"f=2":                {{"f/x=1"}, {"f=2"}},
		"l real real/keep=1": {{"real/keep=1", "l -> real"}, {"l/", "l/.wh..wh..opq"}},
		"etc etc/x=1 up=1":   {{"etc/", "up -> ../../../etc"}, {"up/x=1"}, {"up=1"}},
	} {
		var sections []*io.SectionReader
		for _, layer := range layers {
			sections = append(sections, layerOf(layer...))
		}
		a, err := Stack(sections)
		must(t, err)
		var got []string
		for _, e := range a.Entries()[1:] {
			if content, err := a.ReadFile(e.Path); err == nil {
				e.Path += "=" + string(content)
			}
			got = append(got, e.Path)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, want %s", layers, got, want)
		}
	}
}

// Only what a Reader accepts is ever unpacked, and it accepts no path that is not below a directory of the tree.
func TestNoLayerReachesOutside(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"a", "a/b", "/a/b", "../a", "a/../../b", "/", "..", "/etc", "a/.wh...", ".wh..", "b/.wh..wh..opq"})
		item := rapid.Custom(func(t *rapid.T) string {
			return name.Draw(t, "name") + rapid.SampledFrom([]string{"=", " -> ", " => "}).Draw(t, "kind") + name.Draw(t, "target")
		})
		a, err := Stack([]*io.SectionReader{layerOf(rapid.SliceOfN(item, 0, 3).Draw(t, "low")...), layerOf(rapid.SliceOfN(item, 0, 3).Draw(t, "high")...)})
		if err != nil {
			return
		}
		dirs := map[string]bool{"": true}
		for _, e := range a.Entries()[1:] {
			parent := e.Path[:strings.LastIndex(e.Path, "/")+1]
			if !dirs[parent] || strings.HasSuffix(e.Path, "..") {
				t.Fatalf("%q is not in a directory of the tree", e.Path)
			}
			dirs[e.Path+"/"] = e.Type == Dir
		}
	})
}
