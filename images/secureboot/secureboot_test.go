package secureboot

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
)

func signedBy(signer string) []byte {
	file := make([]byte, 512)
	file[0x3c] = 64
	copy(file[64:], "PE")
	binary.LittleEndian.PutUint64(file[64+168:], uint64(len(signer))<<32|512)
	return append(file, signer...)
}

func TestCheck(t *testing.T) {
	store, err := images.OpenStore(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	loaders := []imagetest.File{imagetest.Regular("boot/efi/EFI/rocky/shimx64.efi", nil), imagetest.Regular("boot/efi/EFI/rocky/grubx64.efi", nil)}
	for _, c := range []struct {
		signer, want string
		more         []imagetest.File
	}{{"", "not signed", loaders}, {"Debian Secure Boot CA", "<nil>", nil}, {"Rocky", "its own loaders", loaders[:1]}, {"Rocky", "<nil>", loaders}} {
		files := append([]imagetest.File{imagetest.Regular("boot/vmlinuz-6.1.0", signedBy(c.signer))}, c.more...)
		m, err := store.Import(t.Context(), bytes.NewReader(imagetest.System(t, files...)))
		if err != nil {
			t.Fatal(err)
		}
		image, err := store.Open(m.Digest)
		if err == nil {
			err = Check(image)
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q: got %v, want %s", c.signer, err, c.want)
		}
	}
}

func TestAnyFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		file := signedBy("someone")
		file[rapid.SampledFrom([]int{0x3c, 0x3f, 232, 235, 236, 239}).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		file = file[:rapid.IntRange(0, len(file)).Draw(t, "size")]
		if !bytes.Contains(file, signatures(file)) {
			t.Fatal("the table is not part of the file")
		}
	})
}
