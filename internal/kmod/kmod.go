// Package kmod loads kernel modules for the devices that need them, as modprobe and udev would.
package kmod

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Loader loads the modules of one directory that depmod has indexed. It is not for concurrent use.
type Loader struct {
	dir     string
	modules map[string]*module
	aliases []alias
	insert  func(file, params string) error
}

type module struct {
	file          string
	before, after []string // names or aliases
	tried         bool
}

type alias struct {
	prefix  string // the pattern's literal start, which rules out nearly every device quickly
	pattern string
	module  string
}

// params make a driver find its disks before it returns.
var params = map[string]string{"scsi_mod": "scan=sync"}

// Open reads the indexes in dir, such as /lib/modules/6.12.0.
func Open(dir string) (*Loader, error) {
	l := &Loader{dir: dir, modules: map[string]*module{}, insert: insert}
	err := errors.Join(l.read("modules.dep", l.addModule), l.read("modules.softdep", l.addSoftDeps), l.read("modules.alias", l.addAlias))
	return l, err
}

func (l *Loader) read(name string, add func(fields []string)) error {
	data, err := os.ReadFile(filepath.Join(l.dir, name))
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0][0] != '#' {
			add(fields)
		}
	}
	return err
}

// Name is a module's name, from its file's or from another spelling.
func Name(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

func (l *Loader) addModule(fields []string) {
	m := &module{file: strings.TrimSuffix(fields[0], ":")}
	for _, dep := range slices.Backward(fields[1:]) {
		m.before = append(m.before, Name(dep))
	}
	l.modules[Name(m.file)] = m
}

// addSoftDeps reads "softdep NAME pre: A B post: C".
func (l *Loader) addSoftDeps(fields []string) {
	if len(fields) < 3 || l.modules[Name(fields[1])] == nil {
		return
	}
	m := l.modules[Name(fields[1])]
	list := &m.before
	for _, field := range fields[2:] {
		switch field {
		case "pre:":
			list = &m.before
		case "post:":
			list = &m.after
		default:
			*list = append(*list, field)
		}
	}
}

func (l *Loader) addAlias(fields []string) {
	if len(fields) != 3 {
		return
	}
	a := alias{prefix: fields[1], pattern: fields[1], module: Name(fields[2])}
	if i := strings.IndexAny(a.pattern, "*?["); i >= 0 {
		a.prefix = a.pattern[:i]
	}
	l.aliases = append(l.aliases, a)
}

// Load loads the module with the given name, or all that have it as an alias,
// after those they depend on. A name that no module answers to is no error.
func (l *Loader) Load(name string) error {
	if l.modules[Name(name)] != nil {
		return l.load(Name(name))
	}
	var errs []error
	for _, a := range l.aliases {
		if !strings.HasPrefix(name, a.prefix) {
			continue
		}
		if ok, _ := path.Match(a.pattern, name); ok {
			errs = append(errs, l.load(a.module))
		}
	}
	return errors.Join(errs...)
}

func (l *Loader) load(name string) error {
	m := l.modules[name]
	if m == nil || m.tried {
		return nil
	}
	m.tried = true
	// A dependency may fail harmlessly, as a CRC driver does for another CPU. If it mattered, m fails too.
	for _, dep := range m.before {
		_ = l.Load(dep)
	}
	if err := l.insert(filepath.Join(l.dir, m.file), params[name]); err != nil {
		return fmt.Errorf("load %s: %w", name, err)
	}
	for _, dep := range m.after {
		_ = l.Load(dep)
	}
	return nil
}

func insert(file, params string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	flags := 0
	if !strings.HasSuffix(file, ".ko") {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	if err := unix.FinitModule(int(f.Fd()), params, flags); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
