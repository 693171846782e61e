package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// neededIDs covers a distribution's accounts, up to nobody.
const neededIDs = 65535

// elsewhere ends the errors of a machine that cannot build.
const elsewhere = ", or use `deployer env build --on NODE`"

// idRange is a line of uid_map or gid_map; see user_namespaces(7).
type idRange struct {
	inside, outside, count uint64
}

type idMaps struct {
	uids, gids []idRange
}

func findIDs() (idMaps, error) {
	var ids idMaps
	var err error
	if os.Geteuid() == 0 {
		if ids.uids, err = identityMap("/proc/self/uid_map"); err == nil {
			ids.gids, err = identityMap("/proc/self/gid_map")
		}
		return ids, err
	}
	name := strconv.Itoa(os.Geteuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	if ids.uids, err = subordinateMap("/etc/subuid", name, os.Geteuid()); err == nil {
		ids.gids, err = subordinateMap("/etc/subgid", name, os.Getegid())
	}
	return ids, err
}

// identityMap maps each id that exists here to itself. In a container that is not all of them.
func identityMap(file string) ([]idRange, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var ranges []idRange
	for line := range strings.Lines(string(text)) {
		var r idRange
		if _, err := fmt.Sscan(line, &r.inside, &r.outside, &r.count); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		ranges = append(ranges, idRange{r.inside, r.inside, r.count})
	}
	return ranges, nil
}

// subordinateMap maps root to own, and the ids from 1 to the user's ranges in file.
func subordinateMap(file, name string, own int) ([]idRange, error) {
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ranges, next := []idRange{{0, uint64(own), 1}}, uint64(1)
	for line := range strings.Lines(string(text)) {
		who, rest, _ := strings.Cut(line, ":")
		r := idRange{inside: next}
		if _, err := fmt.Sscanf(rest, "%d:%d", &r.outside, &r.count); err != nil || r.count == 0 {
			continue
		}
		// The kernel refuses a range that is listed twice, as by both name and uid.
		overlaps := func(o idRange) bool { return r.outside < o.outside+o.count && o.outside < r.outside+r.count }
		if (who == name || who == strconv.Itoa(os.Geteuid())) && !slices.ContainsFunc(ranges, overlaps) {
			ranges, next = append(ranges, r), next+r.count
		}
	}
	if next < neededIDs {
		return nil, fmt.Errorf("user %s has %d subordinate ids in %s, and a build needs 65536; ask an admin to run "+
			"`usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST %[1]s` with an unused range"+elsewhere, name, next-1, file)
	}
	return ranges, nil
}

func (ids idMaps) apply(pid int) error {
	if err := writeMap(pid, "uid", ids.uids); err != nil {
		return err
	}
	return writeMap(pid, "gid", ids.gids)
}

func writeMap(pid int, kind string, ranges []idRange) error {
	var text []byte
	for _, r := range ranges {
		text = fmt.Appendln(text, r.inside, r.outside, r.count)
	}
	if os.Geteuid() == 0 {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s_map", pid, kind), text, 0)
	}
	program := "new" + kind + "map"
	args := append([]string{strconv.Itoa(pid)}, strings.Fields(string(text))...)
	out, err := exec.Command(program, args...).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not installed, and builds without root need it; install the uidmap package"+elsewhere, program)
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(out)))
	}
	return nil
}
