package tree

import (
	"archive/tar"
	"bytes"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// drawTree returns a valid tree in canonical form.
func drawTree(t *rapid.T) []item {
	names := rapid.SampledFrom([]string{"a", "a-b", "a.b", "-", "b", "é", "\xff\n", " ", longName})
	kinds := map[string]Type{".": Dir}
	paths, dirs := []string{"."}, []string{"."}
	for range rapid.IntRange(0, 20).Draw(t, "count") {
		name := path.Join(rapid.SampledFrom(dirs).Draw(t, "parent"), names.Draw(t, "name"))
		if kinds[name] != 0 {
			continue
		}
		kinds[name] = rapid.SampledFrom([]Type{Dir, File, HardLink, Symlink, Char, Block, FIFO}).Draw(t, "type")
		if paths = append(paths, name); kinds[name] == Dir {
			dirs = append(dirs, name)
		}
	}
	slices.SortFunc(paths, Compare)

	var items []item
	var targets []Entry
	for _, name := range paths {
		if kinds[name] == HardLink {
			if len(targets) > 0 {
				e := rapid.SampledFrom(targets).Draw(t, "target")
				e.Path, e.Type, e.Link = name, HardLink, e.Path
				items = append(items, item{Entry: normalize(e)})
			}
			continue
		}
		content := string(rapid.SliceOfN(rapid.Byte(), 0, 600).Draw(t, "content"))
		e := Entry{
			Path: name, Type: kinds[name], Mode: rapid.Uint32Max(0o7777).Draw(t, "mode"), Size: int64(len(content)),
			UID: rapid.Uint32().Draw(t, "uid"), GID: rapid.Uint32().Draw(t, "gid"), Link: "../" + names.Draw(t, "link"),
			Major: rapid.Uint32Max(maxMajor).Draw(t, "major"), Minor: rapid.Uint32Max(maxMinor).Draw(t, "minor"),
			ModTime: time.Unix(rapid.Int64Range(minTime, maxTime).Draw(t, "sec"), rapid.Int64Range(0, 1e9-1).Draw(t, "nsec")),
		}
		if rapid.Bool().Draw(t, "xattrs") {
			e.Xattrs = []Xattr{{AccessACL, userACL.encode()}, {"user." + names.Draw(t, "key"), content}}
		}
		e = normalize(e)
		if items = append(items, item{e, content[:e.Size]}); e.Type != Dir {
			targets = append(targets, e)
		}
	}
	return items
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := drawTree(t)
		data := writeTree(t, items)
		got, _, err := readTree(data)
		must(t, err)
		if diff := cmp.Diff(items, got); diff != "" {
			t.Fatal(diff)
		}
		a, err := Scan(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		var again bytes.Buffer
		n, err := a.WriteTo(&again)
		must(t, err)
		if !bytes.Equal(again.Bytes(), data) || n != int64(len(data)) || a.Size() != n {
			t.Fatalf("a canonical tar of %d bytes changed: wrote %d, foretold %d", len(data), n, a.Size())
		}
	})
}

func TestOrderAndSpellingDoNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := drawTree(t)
		var members, links []member
		for _, it := range rapid.Permutation(items).Draw(t, "order") {
			m := member{tar.Header{
				Format: tar.FormatPAX, Typeflag: byte(it.Type), Linkname: it.Link, Size: it.Size, Mode: int64(it.Mode),
				Name: rapid.SampledFrom([]string{"", "./", "/"}).Draw(t, "prefix") + it.Path, ModTime: it.ModTime,
				Uid: int(it.UID), Gid: int(it.GID), Devmajor: int64(it.Major), Devminor: int64(it.Minor),
				PAXRecords: map[string]string{},
			}, it.Content}
			for _, x := range it.Xattrs {
				m.PAXRecords[schilyXattr+x.Name] = x.Value
			}
			if it.Type == HardLink {
				links = append(links, m)
				continue
			}
			if it.Type != Dir && rapid.Bool().Draw(t, "replaces") {
				members = append(members, file(it.Path, "stale"))
			}
			members = append(members, m)
		}
		got, err := canonicalize(foreignTar(t, append(members, links...)...))
		must(t, err)
		if !bytes.Equal(got, writeTree(t, items)) {
			gotItems, _, err := readTree(got)
			t.Fatal(err, cmp.Diff(items, gotItems))
		}
	})
}
