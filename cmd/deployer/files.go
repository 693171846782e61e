package main

import (
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/deployer-hpc/deployer/api/fault"
)

// writeWhole leaves no file but a complete one.
func writeWhole(path string, mode os.FileMode, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s exists, and is not a regular file", path)
	}
	options := []renameio.Option{renameio.WithPermissions(mode), renameio.WithTempDir(filepath.Dir(path))}
	if mode&0o077 != 0 { // a secret does not take the mode of an older file
		options = append(options, renameio.WithExistingPermissions())
	}
	f, err := renameio.NewPendingFile(path, options...)
	if err != nil {
		return err
	}
	defer f.Cleanup()
	if err := write(f); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// writeNew never replaces a file that differs, which the user may have edited.
func writeNew(path, text string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) != text {
		return fault.Conflict.Errorf("%s exists and differs; remove it, or use another directory", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o666)
}
