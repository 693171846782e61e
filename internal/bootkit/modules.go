package bootkit

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/internal/kmod"

	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
)

const modulesDir = "usr/lib/modules"

// addModules adds the drivers, all that they need, and an index of just those.
// It returns where the modules are on this host.
func (u unpacked) addModules(ctx context.Context, files initrd.Files, version string) ([]string, error) {
	dir := u.path(path.Join(modulesDir, version))
	depmod := func() error {
		_, err := u.tool(ctx, "usr/sbin/depmod", "--basedir", u.path("usr"), "--moduledir", "/lib/modules", "--config", os.DevNull, version)
		return err
	}
	if err := depmod(); err != nil {
		return nil, err
	}
	index, err := readIndex(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	chosen := index.closure(wanted)
	var kept []string
	for _, file := range slices.Sorted(maps.Values(index.files)) {
		if slices.Contains(chosen, file) {
			kept = append(kept, path.Join(dir, file))
		} else if err := os.Remove(path.Join(dir, file)); err != nil {
			return nil, err
		}
	}
	if err := depmod(); err != nil {
		return nil, err
	}
	for _, file := range append(chosen, "modules.alias", "modules.builtin", "modules.dep", "modules.softdep") {
		if files[path.Join("lib/modules", version, file)], err = os.ReadFile(path.Join(dir, file)); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// moduleIndex is what depmod found. Its keys are in the form that kmod.Name gives.
type moduleIndex struct {
	files map[string]string   // by module
	needs map[string][]string // what a module depends on, or an alias stands for
}

func readIndex(dir fs.FS) (moduleIndex, error) {
	index := moduleIndex{map[string]string{}, map[string][]string{}}
	need := func(name string, others ...string) {
		for _, other := range others {
			index.needs[kmod.Name(name)] = append(index.needs[kmod.Name(name)], kmod.Name(other))
		}
	}
	for _, name := range []string{"modules.dep", "modules.softdep", "modules.alias"} {
		text, err := fs.ReadFile(dir, name)
		if err != nil {
			return moduleIndex{}, err
		}
		for line := range strings.Lines(string(text)) {
			switch fields := strings.Fields(line); {
			case len(fields) == 0 || fields[0] == "#":
			case name == "modules.dep": // FILE: FILE...
				index.files[kmod.Name(fields[0])] = strings.TrimSuffix(fields[0], ":")
				need(fields[0], fields[1:]...)
			case len(fields) > 2: // alias ALIAS MODULE, or softdep MODULE pre: NAME... post: NAME...
				need(fields[1], fields[2:]...)
			}
		}
	}
	return index, nil
}

// closure returns the sorted files that are wanted, or that those need.
func (index moduleIndex) closure(wanted func(file string) bool) []string {
	var files []string
	seen := map[string]bool{}
	var add func(string)
	add = func(name string) {
		if seen[name] {
			return
		}
		seen[name] = true
		if file, ok := index.files[name]; ok {
			files = append(files, file)
		}
		for _, other := range index.needs[name] {
			add(other)
		}
	}
	for name, file := range index.files {
		if wanted(file) {
			add(name)
		}
	}
	slices.Sort(files)
	return files
}
