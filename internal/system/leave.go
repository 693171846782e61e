package system

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/capture"
	"github.com/deployer-hpc/deployer/images/mirror"
)

const written = "deployer's own"

// leftOut is what a system has of its own, and does not pass on to a snapshot. docs/snapshots.md lists it too.
var leftOut = []capture.Rule{
	{Why: "machine identity", Patterns: strings.Fields(`/etc/machine-id /var/lib/dbus/machine-id /etc/hostname /etc/ssh/ssh_host_*
		/root/.ssh/authorized_keys /root/.ssh/known_hosts* /var/lib/systemd/credential.secret /var/lib/NetworkManager/* /boot/loader/entries/*`)},
	{Why: "seeds and leases", Patterns: strings.Fields(`/var/lib/systemd/random-seed /var/lib/urandom/* /var/lib/dhcp/* /var/lib/dhcpcd/*
		/var/lib/systemd/network /var/lib/systemd/timesync /var/lib/systemd/timers /var/lib/chrony/*`)},
	{Why: "logs", Patterns: strings.Fields(`/var/log/journal/* /var/log/** /var/lib/lastlog/* /var/lib/wtmpdb/* /var/lib/systemd/coredump/* /var/lib/systemd/pstore/*`)},
	{Why: "shell history", Patterns: strings.Fields(`/root/.*_history /home/*/.*_history /root/.lesshst /home/*/.lesshst /root/.viminfo /home/*/.viminfo`)},
	{Why: "temporary files and caches", Patterns: strings.Fields(`/tmp/* /var/tmp/* /run/* /lost+found /etc/.updated /var/.updated /etc/.pwd.lock
		/var/cache/ldconfig/* /var/lib/systemd/catalog/database /var/cache/apt/*.bin /var/cache/apt/archives/*.deb /var/cache/dnf/*`)},
	{Why: written, Patterns: []string{"/etc/deployer", clientConfigFile}},
}

// madeAtBoot are directories that systemd makes, and that say nothing while they are empty.
var madeAtBoot = strings.Fields(`/root/.ssh /scratch /etc/credstore /etc/credstore.encrypted /var/*/private /var/lib/systemd/* /var/log/journal /var/lib/lastlog /var/lib/wtmpdb`)

// Capture says how to find what the holder has made of a system that was configured with c.
// edits take deployer's part out of the files that it shares with the image and the holder.
func Capture(c Config, image []images.File) (q capture.Request, edits map[string]func(now, old string) string) {
	q = capture.Request{Image: image, Rules: slices.Clone(leftOut), List: capture.Rule{Why: written, Patterns: []string{ownedFile}}, Empty: slices.Clone(madeAtBoot)}
	for _, s := range c.Secrets {
		q.Rules = append(q.Rules, capture.Rule{Why: "the site's secrets", Patterns: []string{capture.Literal(s.Path)}})
	}
	for _, m := range c.Mounts {
		q.Empty = append(q.Empty, capture.Literal(m.Path))
	}

	// Where the rest is what configuring makes of the image's file, the holder has changed nothing.
	undo := func(without, normal func(string) string) func(now, old string) string {
		return func(now, old string) string {
			if rest := without(now); withNewline(normal(rest)) != withNewline(normal(old)) {
				return rest
			}
			return old
		}
	}
	same := func(text string) string { return text }
	edits = map[string]func(now, old string) string{
		"/etc/fstab": undo(func(text string) string { return withoutLines(withoutSection(text), isRootMount) }, withoutDisks),
		HostsFile: undo(func(text string) string {
			return withoutLines(text, func(line string) bool { return strings.HasSuffix(line, hostsMark) })
		},
			func(text string) string { return Hosts(text, nil) }),
	}
	for _, name := range slices.Concat([]string{environmentFile, "/etc/ssh/sshd_config", "/etc/ssh/ssh_config"}, chronyFiles) {
		edits[name] = undo(withoutSection, same)
	}
	// A first boot writes these again, as they were.
	for _, name := range []string{"/etc/ld.so.cache", "/etc/udev/hwdb.bin"} {
		edits[name] = func(now, _ string) string { return now }
	}
	for _, f := range image {
		if name := "/" + f.Path; mirror.IsList(name) {
			edits[name] = func(now, old string) string {
				if now == c.Mirrors.Rewrite(old) {
					return old
				}
				return now
			}
		}
	}
	if a := c.Account; a != nil {
		q.Empty = append(q.Empty, capture.Literal(a.Home))
		isAccount := func(line string) bool { return strings.HasPrefix(line, a.Name+":") }
		without := func(text string) string { return withoutLines(text, isAccount) }
		ownGroup := func(text string) string {
			return withoutLines(text, func(line string) bool { return line == fmt.Sprintf("%s:x:%d:\n", a.Name, a.GID) })
		}
		for _, backup := range []string{"", "-"} {
			edits["/etc/passwd"+backup], edits["/etc/shadow"+backup], edits["/etc/group"+backup] = undo(without, without), undo(without, without), undo(ownGroup, ownGroup)
		}
	}
	for name := range edits {
		q.Wanted = append(q.Wanted, name)
	}
	return q, edits
}

func isRootMount(line string) bool {
	f := strings.Fields(line)
	return len(f) > 1 && f[1] == "/"
}

func withoutLines(text string, drop func(line string) bool) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), drop), "")
}
