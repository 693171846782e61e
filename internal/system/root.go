package system

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// root edits a mounted system, following its symbolic links as the system itself
// would. It keeps the first error, and does nothing after one.
type root struct {
	dir string
	err error
}

func (r *root) resolve(name string) string {
	if r.err != nil {
		return ""
	}
	var resolved string
	resolved, r.err = securejoin.SecureJoin(r.dir, name)
	return resolved
}

func (r *root) exists(name string) bool {
	_, err := os.Stat(r.resolve(name))
	return err == nil
}

// read returns a file's content, or nothing if there is no such file.
func (r *root) read(name string) string {
	data, err := os.ReadFile(r.resolve(name))
	if r.err == nil && !errors.Is(err, fs.ErrNotExist) {
		r.err = err
	}
	return string(data)
}

func (r *root) mkdir(name string, mode fs.FileMode) string {
	dir := r.resolve(name)
	if r.err == nil {
		r.err = os.MkdirAll(dir, mode)
	}
	return dir
}

// replace removes whatever has the name, a link included, and calls create with its real path.
func (r *root) replace(name string, create func(path string) error) {
	target := filepath.Join(r.mkdir(path.Dir(name), 0o755), path.Base(name))
	if r.err != nil {
		return
	}
	if r.err = os.Remove(target); r.err == nil || errors.Is(r.err, fs.ErrNotExist) {
		r.err = create(target)
	}
}

func (r *root) write(name string, mode fs.FileMode, content string) {
	r.replace(name, func(path string) error { return os.WriteFile(path, []byte(content), mode) })
}

// extend adds lines to what the image has in a file.
func (r *root) extend(name string, mode fs.FileMode, lines string) {
	r.write(name, mode, withNewline(r.read(name))+lines)
}

func withNewline(s string) string {
	if s != "" && s[len(s)-1] != '\n' {
		return s + "\n"
	}
	return s
}

// enable has systemd start a unit at boot, if the image has it.
func (r *root) enable(unit string) {
	for _, dir := range []string{"/usr/lib/systemd/system/", "/lib/systemd/system/"} {
		if r.exists(dir + unit) {
			r.replace("/etc/systemd/system/multi-user.target.wants/"+unit, func(path string) error { return os.Symlink(dir+unit, path) })
			return
		}
	}
}
