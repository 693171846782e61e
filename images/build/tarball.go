package build

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/mholt/archives"

	"github.com/deployer-hpc/deployer/images/build/cache"
)

var errNotTar = errors.New("it is not a tar, plain or compressed with gzip, bzip2, xz or zstd")

func openTarball(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("tarball %s: %w; check the image's `tarball` path", path, fs.ErrNotExist)
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("tarball %s is not a regular file; pack a directory with `tar --xattrs -C DIR -cf FILE .` first", path)
	}
	return os.Open(path)
}

func tarballSource(ctx context.Context, r Recipe, opts Options) (source, error) {
	fetch := func(ctx context.Context) (f *os.File, sum string, err error) {
		if strings.Contains(r.Tarball, "://") {
			f, err = download(ctx, r.Tarball, opts)
		} else {
			f, err = openTarball(r.Tarball)
		}
		if err != nil {
			return nil, "", err
		}
		if sum, err = checksum(f, r.Checksum); err != nil {
			_ = f.Close()
			return nil, "", fmt.Errorf("tarball %s: %w", redacted(r.Tarball), err)
		}
		return f, sum, nil
	}
	s := source{id: r.Checksum}
	// With a checksum, a URL need not be fetched to know what it holds.
	if r.Checksum == "" || !strings.Contains(r.Tarball, "://") {
		var err error
		if s.held, s.id, err = fetch(ctx); err != nil {
			return s, err
		}
	}
	s.open = func(ctx context.Context) (result *Result, err error) {
		f := s.held
		if f == nil {
			if f, _, err = fetch(ctx); err != nil {
				return nil, err
			}
		}
		defer f.Close()
		opts.Progress("reading " + redacted(r.Tarball))
		if f, err = plainTar(ctx, f); err == nil {
			result, err = scan(f)
		}
		if err != nil {
			return nil, fmt.Errorf("tarball %s: %w", redacted(r.Tarball), err)
		}
		return result, nil
	}
	return s, nil
}

// checksum returns a file's, which must be want if that is given.
func checksum(f *os.File, want string) (string, error) {
	name, h := "sha256", sha256.New()
	if strings.HasPrefix(want, "sha512:") {
		name, h = "sha512", sha512.New()
	}
	if _, err := io.Copy(h, io.NewSectionReader(f, 0, math.MaxInt64)); err != nil {
		return "", err
	}
	sum := fmt.Sprintf("%s:%x", name, h.Sum(nil))
	if want != "" && sum != want {
		return "", fmt.Errorf("its checksum is %s, not %s; it has changed or is damaged", sum, want)
	}
	return sum, nil
}

// plainTar opens an archive again, uncompressed.
func plainTar(ctx context.Context, f *os.File) (*os.File, error) {
	if isTar(f) {
		return os.Open(fdPath(f))
	}
	return cache.Temp(func(w io.Writer) error { return decompress(ctx, w, f) })
}

// fdPath names an open file, which may have no other name.
func fdPath(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }

func isTar(f io.ReaderAt) bool {
	_, err := tar.NewReader(io.NewSectionReader(f, 0, math.MaxInt64)).Next()
	return err == nil
}

func decompress(ctx context.Context, w io.Writer, f *os.File) error {
	// Closing the input is what interrupts a decompressor.
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	format, stream, err := archives.Identify(ctx, "", f)
	if err != nil && !errors.Is(err, archives.NoMatch) {
		return cmp.Or(ctx.Err(), err)
	}
	compressed, ok := format.(archives.CompressedArchive)
	if !ok || compressed.Compression == nil {
		return errNotTar
	}
	r, err := compressed.OpenReader(stream)
	if err == nil {
		_, err = io.Copy(w, r)
		_ = r.Close() // reading to the end has checked the stream
	}
	if err != nil {
		return fmt.Errorf("decompressing: %w", cmp.Or(ctx.Err(), err))
	}
	return nil
}
