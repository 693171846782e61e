// Package packages lists what dpkg or RPM has installed in a tree.
package packages

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/internal/usertext"
)

// List maps NAME:ARCH to a version, or to several with spaces between them.
type List map[string]string

func (l List) add(name, arch, version string) {
	key := usertext.Quoted(name + ":" + arch)
	versions := append(strings.Fields(l[key]), usertext.Quoted(version))
	slices.Sort(versions)
	l[key] = strings.Join(versions, " ")
}

// Read returns the packages of a tree whose regular files open gives, by their relative paths.
func Read(open func(path string) (io.ReadCloser, error)) (List, error) {
	list := List{}
	for path, read := range map[string]func(io.Reader, List) error{
		"var/lib/dpkg/status": readDpkg, "var/lib/rpm/rpmdb.sqlite": readRPM, "usr/lib/sysimage/rpm/rpmdb.sqlite": readRPM,
	} {
		f, err := open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = errors.Join(read(f, list), f.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("/%s: %w", path, err)
		}
	}
	return list, nil
}

// readDpkg follows deb822(5).
func readDpkg(r io.Reader, list List) error {
	fields := map[string]string{}
	lines := bufio.NewScanner(io.MultiReader(r, strings.NewReader("\n\n")))
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		if name, value, ok := strings.Cut(lines.Text(), ": "); ok && name != "" && name[0] != ' ' {
			fields[name] = value
		} else if lines.Text() == "" {
			if state := fields["Status"]; state != "" && !strings.HasSuffix(state, "config-files") && !strings.HasSuffix(state, "not-installed") {
				list.add(fields["Package"], fields["Architecture"], fields["Version"])
			}
			clear(fields)
		}
	}
	return lines.Err()
}

// Difference is a package's versions in two lists. It lacks one where that list lacks the package.
type Difference struct {
	Name string `json:"name"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
}

func (d Difference) String() string {
	return fmt.Sprintf("%s: %s -> %s", d.Name, cmp.Or(d.Old, "none"), cmp.Or(d.New, "none"))
}

// Diff compares two lists.
func Diff(old, now List) (all []Difference) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if old[name] != now[name] {
			all = append(all, Difference{name, old[name], now[name]})
		}
	}
	return all
}
