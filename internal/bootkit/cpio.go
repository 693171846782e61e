package bootkit

import (
	"io"
	"maps"
	"path"
	"slices"

	"github.com/u-root/u-root/pkg/cpio"
)

// contents holds files by their relative paths.
type contents map[string][]byte

// records returns the files in order, each after its directories, since the kernel makes none itself.
func (c contents) records() []cpio.Record {
	var records []cpio.Record
	made := map[string]bool{".": true}
	var mkdir func(string)
	mkdir = func(dir string) {
		if !made[dir] {
			made[dir] = true
			mkdir(path.Dir(dir))
			records = append(records, cpio.Directory(dir, 0o755))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c)) {
		mkdir(path.Dir(name))
		records = append(records, cpio.StaticRecord(c[name], cpio.Info{Name: name, Mode: cpio.S_IFREG | 0o644}))
	}
	return records
}

// writeCPIO does not compress: modules and firmware already are, and a node
// then decompresses only the few that it needs.
func writeCPIO(w io.Writer, records []cpio.Record) error {
	archive := cpio.Newc.Writer(w)
	if err := cpio.WriteRecords(archive, records); err != nil {
		return err
	}
	return cpio.WriteTrailer(archive)
}
