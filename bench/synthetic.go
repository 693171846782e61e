package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/deployer-hpc/deployer/images/tree"
)

// synthetic are trees unlike any system: so many files of about such a size.
var synthetic = map[string]struct{ files, size int64 }{
	"small-files": {400_000, 1000},
	"large-files": {10, 1e9},
}

func syntheticTree(files, size int64) (io.WriterTo, error) {
	a := tree.NewArchive()
	err := a.Put(tree.Entry{Path: "sbin/init", Type: tree.Symlink, Link: "/lib/systemd/systemd"}, nil)
	for _, name := range []string{"boot/vmlinuz-1", "boot/initrd.img-1", "sbin/sshd", "lib/systemd/systemd", "lib/systemd/systemd-networkd"} {
		err = errors.Join(err, a.Put(tree.Entry{Path: name, Type: tree.File, Mode: 0o755}, []byte(name)))
	}
	for i := int64(0); i < files && err == nil; i++ {
		e := tree.Entry{Path: fmt.Sprintf("data/%d/%d", i/500, i), Type: tree.File, Mode: 0o644, Size: size - 500 + i%1000}
		err = a.PutFrom(e, func() (io.Reader, error) {
			return io.LimitReader(filler{rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16)})}, e.Size), nil
		})
	}
	return a, err
}

// filler is endless data that compresses to a quarter.
type filler struct{ noise io.Reader }

func (f filler) Read(p []byte) (int, error) {
	part := make([]byte, 256)
	for at := 0; at < len(p); at += 4 * len(part) {
		_, _ = f.noise.Read(part)
		copy(p[at:], bytes.Repeat(part, 4))
	}
	return len(p), nil
}
