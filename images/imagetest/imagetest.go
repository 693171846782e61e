// Package imagetest makes small system trees for tests.
package imagetest

import (
	"archive/tar"
	"bytes"
	"math/rand/v2"
	"time"

	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/images/tree"
)

// File is an entry of a plain tar. Without a type it is a regular file.
type File struct {
	tar.Header
	Content []byte
}

// Regular returns a regular file.
func Regular(name string, content []byte) File {
	return File{tar.Header{Name: name, Mode: 0o644}, content}
}

// Noise returns bytes that do not compress, the same for the same seed.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// System returns the canonical tar of a tree that passes for a system, with more files.
func System(t rapid.TB, more ...File) []byte {
	t.Helper()
	canonical, err := SystemTar(more...)
	if err != nil {
		t.Fatal(err)
	}
	return canonical
}

// SystemTar is System outside a test.
func SystemTar(more ...File) ([]byte, error) {
	var files []File
	for _, name := range []string{
		"boot/vmlinuz-6.1.0", "boot/initrd.img-6.1.0", "usr/sbin/sshd", "usr/lib/systemd/systemd", "usr/lib/systemd/systemd-networkd",
		"usr/lib/systemd/system/systemd-networkd.service", "usr/lib/systemd/system/ssh.service",
	} {
		files = append(files, File{tar.Header{Name: name, Mode: 0o755}, []byte(name)})
	}
	files = append(files,
		File{Name: "sbin", Typeflag: tar.TypeSymlink, Linkname: "usr/sbin"},
		File{Name: "usr/sbin/init", Typeflag: tar.TypeSymlink, Linkname: "../lib/systemd/systemd"})

	var plain, canonical bytes.Buffer
	w := tar.NewWriter(&plain)
	for _, f := range append(files, more...) {
		f.Size, f.Format = int64(len(f.Content)), tar.FormatPAX
		if f.ModTime.IsZero() {
			f.ModTime = time.Unix(1_700_000_000, 0)
		}
		if err := w.WriteHeader(&f.Header); err != nil {
			return nil, err
		}
		_, _ = w.Write(f.Content)
	}
	_ = w.Close()
	err := tree.Canonicalize(&canonical, bytes.NewReader(plain.Bytes()), int64(plain.Len()))
	return canonical.Bytes(), err
}
