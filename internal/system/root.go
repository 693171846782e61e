package system

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/selinux"
)

// ownedFile lists the files that exist only because of the settings.
const ownedFile = "/etc/deployer/files"

// root edits a mounted system, following its symbolic links as the system itself
// would. It keeps the first error, and does nothing after one.
type root struct {
	dir      string
	err      error
	previous []string // what ownedFile listed
	owned    []string
	touched  []string // real paths
}

func openRoot(dir string) *root {
	r := &root{dir: dir}
	r.previous = strings.FieldsFunc(r.read(ownedFile), func(c rune) bool { return c == '\n' })
	return r
}

// close removes what earlier settings wrote and these did not, and labels the rest.
func (r *root) close() error {
	for _, name := range r.previous {
		if !slices.Contains(r.owned, name) {
			r.remove(name)
		}
	}
	r.create(ownedFile, 0o644, lines(r.owned))
	if policy := selinux.Load(r.read); policy != nil {
		for _, name := range r.touched {
			for ; len(name) > len(r.dir); name = filepath.Dir(name) {
				r.do(func() error { return label(policy, name, name[len(r.dir):]) })
			}
		}
	}
	return r.err
}

// label leaves alone a file that has one.
func label(policy *selinux.Policy, real, name string) error {
	info, err := os.Lstat(real)
	if _, missing := unix.Lgetxattr(real, selinux.Attribute, nil); err != nil || missing == nil {
		return err
	}
	value, err := policy.Label(name, info.Mode())
	if err != nil || value == "" {
		return err
	}
	return unix.Lsetxattr(real, selinux.Attribute, []byte(value), 0)
}

func (r *root) do(work func() error) {
	if r.err == nil {
		r.err = work()
	}
}

func (r *root) resolve(name string) (resolved string) {
	r.do(func() (err error) {
		resolved, err = securejoin.SecureJoin(r.dir, name)
		return err
	})
	return resolved
}

// has tells whether any of the names exists.
func (r *root) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Stat(r.resolve(name))
		return err == nil
	})
}

// glob takes wildcards in the last name only.
func (r *root) glob(pattern string) (names []string) {
	entries, _ := os.ReadDir(r.resolve(path.Dir(pattern)))
	for _, e := range entries {
		if ok, _ := path.Match(path.Base(pattern), e.Name()); ok {
			names = append(names, path.Join("/", path.Dir(pattern), e.Name()))
		}
	}
	return names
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
	r.touched = append(r.touched, dir)
	r.do(func() error { return os.MkdirAll(dir, mode) })
	return dir
}

// remove returns the real path that the name had. It does not follow a last link.
func (r *root) remove(name string) string {
	target := filepath.Join(r.resolve(path.Dir(name)), path.Base(name))
	r.do(func() error {
		if err := os.Remove(target); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	return target
}

// replace removes whatever has the name, a link included, and calls create with its real path.
func (r *root) replace(name string, create func(path string) error) {
	r.mkdir(path.Dir(name), 0o755)
	target := r.remove(name)
	r.touched = append(r.touched, target)
	r.do(func() error { return create(target) })
}

// create makes a file that outlasts the settings.
func (r *root) create(name string, mode fs.FileMode, content string) {
	r.replace(name, func(path string) error { return os.WriteFile(path, []byte(content), mode) })
}

// write makes a file that goes when the settings no longer call for it, and none if there is no content.
func (r *root) write(name string, mode fs.FileMode, content string) {
	if content != "" {
		r.owned = append(r.owned, name)
		r.create(name, mode, content)
	}
}

func (r *root) chown(name string, uid, gid uint32) {
	real := r.resolve(name)
	r.do(func() error { return os.Chown(real, int(uid), int(gid)) })
}

// edit changes a file in place, so that it keeps its owner and attributes.
func (r *root) edit(name string, mode fs.FileMode, change func(old string) string) {
	old := r.read(name)
	if text := change(old); text != old && !r.has(name) {
		r.create(name, mode, text)
	} else if text != old {
		real := r.resolve(name)
		r.do(func() error { return os.WriteFile(real, []byte(text), mode) })
	}
}

const sectionStart, sectionEnd = "# From deployer's settings:\n", "# End of deployer's settings.\n"

// section makes items deployer's part of a file that the image and the holder write in too.
func (r *root) section(name string, items []string) {
	r.edit(name, 0o644, func(old string) string {
		if old = withoutSection(old); len(items) == 0 {
			return old
		}
		return withNewline(old) + sectionStart + lines(items) + sectionEnd
	})
}

func withoutSection(text string) string {
	before, rest, _ := strings.Cut(text, sectionStart)
	if _, after, whole := strings.Cut(rest, sectionEnd); whole {
		return before + after
	}
	return text
}

func lines(items []string) string { return withNewline(strings.Join(items, "\n")) }

func withNewline(s string) string {
	if s != "" && s[len(s)-1] != '\n' {
		return s + "\n"
	}
	return s
}

const wantsDir = "/etc/systemd/system/multi-user.target.wants/"

// enabled tells whether the image itself starts a unit at boot.
func (r *root) enabled(unit string) bool {
	return r.has(wantsDir+unit) && !slices.Contains(r.previous, wantsDir+unit)
}

// enable has systemd start a unit at boot, if the image has it.
func (r *root) enable(unit string) {
	for _, dir := range []string{"/usr/lib/systemd/system/", "/lib/systemd/system/"} {
		if r.has(dir+unit) && !r.enabled(unit) {
			r.owned = append(r.owned, wantsDir+unit)
			r.replace(wantsDir+unit, func(path string) error { return os.Symlink(dir+unit, path) })
			return
		}
	}
}
