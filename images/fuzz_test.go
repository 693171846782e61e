package images_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/images/tree"
)

// FuzzManifest damages a stored one. Reading the image may then fail, and no more.
func FuzzManifest(f *testing.F) {
	dir := f.TempDir()
	store, err := images.OpenStore(dir)
	if err != nil {
		f.Fatal(err)
	}
	m, err := store.Import(f.Context(), bytes.NewReader(imagetest.System(f)))
	if err != nil {
		f.Fatal(err)
	}
	sound, _ := json.Marshal(m)
	f.Add(sound)
	f.Add(bytes.ReplaceAll(sound, []byte(`"size":`), []byte(`"size":-`)))
	f.Add(bytes.ReplaceAll(sound, []byte(`"size":`), []byte(`"size":99999999999`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(filepath.Join(dir, "images", m.Digest[len("sha256:"):], "manifest"), text, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := store.Check(t.Context(), m.Digest); err != nil && bytes.Equal(text, sound) {
			t.Error(err)
		}
	})
}

// FuzzArchive is a user's tar. What is made of it must be canonical.
func FuzzArchive(f *testing.F) {
	f.Add(imagetest.System(f))
	f.Fuzz(func(t *testing.T, archive []byte) {
		first, second := limited{left: 1 << 20}, limited{left: 1 << 20}
		if tree.Canonicalize(&first, bytes.NewReader(archive), int64(len(archive))) != nil {
			return
		}
		if err := tree.Canonicalize(&second, bytes.NewReader(first.data), int64(len(first.data))); err != nil || !bytes.Equal(first.data, second.data) {
			t.Errorf("it changes the second time: %v", err)
		}
	})
}

type limited struct {
	data []byte
	left int
}

func (l *limited) Write(p []byte) (int, error) {
	if l.left -= len(p); l.left < 0 {
		return 0, io.ErrShortWrite
	}
	l.data = append(l.data, p...)
	return len(p), nil
}
