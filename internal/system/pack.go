package system

import (
	"archive/tar"
	"bytes"
)

// Pack returns files as a tar, for Unpack.
func Pack(files []File) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, f := range files { // nothing can fail: the writer is memory
		_ = w.WriteHeader(&tar.Header{Name: f.Path[1:], Mode: f.Mode, Uid: int(f.UID), Size: int64(len(f.Content))})
		_, _ = w.Write([]byte(f.Content))
	}
	_ = w.Close()
	return buf.Bytes()
}

const relabel = " && if test -e /sys/fs/selinux/enforce; then restorecon -R /etc/deployer /etc/hosts /etc/ssh /root/.ssh || true; fi"

// Unpack is a command that takes what Pack returns.
const Unpack = "tar -C / -xmf -" + relabel
