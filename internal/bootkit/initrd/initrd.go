// Package initrd is the format of the boot kit's initrd. It holds the kit's kernel and a list
// of its own files, so an agent can copy the whole kit to a disk, and the copy can be checked.
package initrd

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/u-root/u-root/pkg/cpio"
)

// Files that every initrd has.
const (
	Agent   = "init"
	Kernel  = "kernel"
	BusyBox = "bin/busybox"
	sums    = "sums" // of all the others, as sha256sum prints them
)

// Files holds an initrd's files by their relative paths.
type Files map[string][]byte

// Seal adds the list of the files, and returns the ID that stands for them all.
func (f Files) Seal() (id string) {
	delete(f, sums)
	var list []byte
	for _, name := range slices.Sorted(maps.Keys(f)) {
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(f[name]), name)
	}
	f[sums] = list
	return fmt.Sprintf("%x", sha256.Sum256(list))
}

func mode(name string) uint64 {
	if name == Agent || path.Dir(name) == "bin" || path.Dir(name) == "sbin" {
		return 0o755
	}
	return 0o644
}

// WriteCPIO writes the files as the kernel takes them, with what the agent expects to find as PID 1.
func (f Files) WriteCPIO(w io.Writer) error {
	records := []cpio.Record{
		cpio.Directory("dev", 0o755), cpio.CharDev("dev/console", 0o600, 5, 1),
		cpio.Directory("proc", 0o555), cpio.Directory("sys", 0o555), cpio.Directory("tmp", 0o1777),
	}
	made := map[string]bool{".": true}
	var mkdir func(string) // the kernel makes none itself
	mkdir = func(dir string) {
		if !made[dir] {
			made[dir] = true
			mkdir(path.Dir(dir))
			records = append(records, cpio.Directory(dir, 0o755))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		mkdir(path.Dir(name))
		records = append(records, cpio.StaticRecord(f[name], cpio.Info{Name: name, Mode: cpio.S_IFREG | mode(name)}))
	}
	archive := cpio.Newc.Writer(w)
	if err := cpio.WriteRecords(archive, records); err != nil {
		return err
	}
	return cpio.WriteTrailer(archive)
}

// names lists the files of an initrd that is unpacked among others.
func names(root fs.FS) ([]string, error) {
	list, err := fs.ReadFile(root, sums)
	all := []string{sums}
	for line := range strings.Lines(string(list)) {
		_, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
		all = append(all, name)
	}
	return all, err
}

// Archive writes an unpacked initrd as a tar.
func Archive(w io.Writer, root fs.FS) error {
	all, err := names(root)
	if err != nil {
		return err
	}
	archive, buf := tar.NewWriter(w), make([]byte, 256<<10)
	for _, name := range all {
		f, err := root.Open(name)
		if err != nil {
			return err
		}
		info, err := f.Stat()
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Mode: int64(mode(name)), Size: info.Size()})
		}
		if err == nil {
			_, err = io.CopyBuffer(archive, io.LimitReader(f, info.Size()), buf)
		}
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return archive.Close()
}

// Read returns the files of an unpacked initrd, if they are exactly those that id stands for.
func Read(root fs.FS, id string) (Files, error) {
	all, err := names(root)
	if err != nil {
		return nil, err
	}
	files := Files{}
	for _, name := range all {
		if files[name], err = fs.ReadFile(root, name); err != nil {
			return nil, err
		}
	}
	if files.Seal() != id {
		return nil, errors.New("the node's copy of the boot kit is not the server's present one")
	}
	return files, nil
}
