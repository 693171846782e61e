package hclfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
)

// Path returns an absolute path, taking a relative one from the directory of
// the file. It does not look at the file system.
func (v Value) Path() (string, bool) {
	path, ok := v.Text(checkPath)
	if !ok {
		return "", false
	}
	return v.Anchor(path)
}

// Anchor is Path for a path that is only part of the value.
func (v Value) Anchor(path string) (string, bool) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(v.decoder.file.name), path)
	}
	path, err := filepath.Abs(path)
	return path, v.Check(err)
}

func checkPath(path string) error {
	switch {
	case strings.TrimSpace(path) == "":
		return errors.New("the path is empty; give one, absolute or relative to this file")
	case strings.ContainsFunc(path, unicode.IsControl):
		return fmt.Errorf("the path %q contains a control character; remove it", path)
	case strings.HasPrefix(path, "~"):
		return errors.New("~ is not expanded here; give a path that is absolute or relative to this file")
	case strings.Contains(path, "://"):
		return errors.New("a URL is not supported here; give the path of a local file")
	}
	return nil
}
