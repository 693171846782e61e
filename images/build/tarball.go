package build

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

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

func importTarball(ctx context.Context, path string, opts Options) (*Result, error) {
	opts.Progress("reading " + path)
	f, err := openTarball(path)
	if err != nil {
		return nil, err
	}
	if !isTar(f) {
		compressed := f
		defer func() { _ = compressed.Close() }()
		f, err = cache.Temp(func(w io.Writer) error { return decompress(ctx, w, compressed) })
		if err != nil {
			return nil, fmt.Errorf("tarball %s: %w", path, err)
		}
	}
	result, err := scan(f)
	if err != nil {
		return nil, fmt.Errorf("tarball %s: %w", path, err)
	}
	return result, nil
}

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
