package images_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
)

func openStore(t *testing.T) (*images.Store, string) {
	dir := t.TempDir()
	s, err := images.OpenStore(dir)
	if err != nil {
		t.Fatal(err)
	}
	return s, dir
}

func mustImport(t *testing.T, s *images.Store, tar []byte) *images.Manifest {
	t.Helper()
	m, err := s.Import(t.Context(), bytes.NewReader(tar))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTheTarComesBackFromChunksAndIndex(t *testing.T) {
	s, _ := openStore(t)
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		in := imagetest.System(t, imagetest.Files().Draw(t, "files")...)
		m, err := s.Import(ctx, bytes.NewReader(in))
		if err != nil {
			t.Fatal(err)
		}
		if want := fmt.Sprintf("sha256:%x", sha256.Sum256(in)); m.Digest != want {
			t.Fatalf("digest %s, want %s", m.Digest, want)
		}
		var out bytes.Buffer
		if err := s.WriteTar(&out, m.Digest); err != nil || !bytes.Equal(in, out.Bytes()) {
			t.Fatalf("the tar differs (error: %v)", err)
		}
	})
}

func manyFiles(count int) []imagetest.File {
	noise := imagetest.Noise(1, count*40_000)
	files := make([]imagetest.File, count)
	for i := range files {
		files[i] = imagetest.Regular(fmt.Sprintf("usr/share/%03d/%d", i/50, i), noise[i*40_000:][:1+i*7919%40_000])
	}
	return files
}

func TestAnAddedFileCostsLittleMoreThanItself(t *testing.T) {
	s, _ := openStore(t)
	files := manyFiles(3000)
	have := map[images.Sum]bool{}
	for _, c := range mustImport(t, s, imagetest.System(t, files...)).Chunks {
		have[c.ID] = true
	}
	// It sorts early, so it moves every other file's blocks.
	const added = 300_001
	m := mustImport(t, s, imagetest.System(t, append(files, imagetest.Regular("opt/new", imagetest.Noise(2, added)))...))
	var fresh int64
	for _, c := range m.Chunks {
		if !have[c.ID] {
			fresh += c.Stored.Size
		}
	}
	if _, all := m.Size(); fresh < added || fresh > added+images.MaxChunkSize {
		t.Errorf("%d of %d bytes are new after adding %d", fresh, all, added)
	}
}

func TestAFailedImportLeavesNothing(t *testing.T) {
	s, dir := openStore(t)
	whole := imagetest.System(t, manyFiles(200)...)
	var notASystem bytes.Buffer
	w := tar.NewWriter(&notASystem)
	if err := errors.Join(w.WriteHeader(&tar.Header{Name: "./", Typeflag: tar.TypeDir}), w.Close()); err != nil {
		t.Fatal(err)
	}
	for name, in := range map[string][]byte{"truncated": whole[:len(whole)/2], "no kernel": notASystem.Bytes(), "empty": nil} {
		_, err := s.Import(t.Context(), bytes.NewReader(in))
		if _, invalid := errors.AsType[*images.InvalidError](err); !invalid {
			t.Errorf("%s: got %v, want an InvalidError", name, err)
		}
	}
	if left, _ := filepath.Glob(dir + "/*/*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestDamageIsNoticedAndAnImportRepairsIt(t *testing.T) {
	s, dir := openStore(t)
	in := imagetest.System(t, manyFiles(20)...)
	m := mustImport(t, s, in)
	id := m.Chunks[0].ID.String()
	file := filepath.Join(dir, "chunks", id[:2], id)
	stored, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	stored[len(stored)/2] ^= 1
	if err := os.WriteFile(file, stored, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := s.WriteTar(new(bytes.Buffer), m.Digest); !errors.Is(err, images.ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
	mustImport(t, s, in)
	if err := s.WriteTar(new(bytes.Buffer), m.Digest); err != nil {
		t.Fatal(err)
	}
}

func TestANewerStoreIsRefused(t *testing.T) {
	_, dir := openStore(t)
	if err := os.WriteFile(filepath.Join(dir, "format"), []byte("2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := images.OpenStore(dir); err == nil || !strings.Contains(err.Error(), "use a newer deployer") {
		t.Fatalf("got %v", err)
	}
}
