package tree

import "strings"

// removeIdentity drops what no two machines may share.
func (a *Archive) removeIdentity() error {
	for _, name := range a.Names("etc/ssh") {
		if strings.HasPrefix(name, "ssh_host_") {
			a.Remove("etc/ssh/" + name)
		}
	}
	a.Remove("etc/hostname")
	a.Remove("var/lib/systemd/random-seed")
	a.Remove("var/lib/systemd/credential.secret")
	if e, ok := a.Lstat("var/lib/dbus/machine-id"); ok && e.Type != Symlink {
		a.Remove(e.Path)
	}

	// systemd fills an empty machine-id in, but takes a missing one for a first boot.
	e, ok := a.Lstat("etc/machine-id")
	if !ok {
		return nil
	}
	if e.Type != File {
		e = Entry{Path: e.Path, Type: File, Mode: 0o444, ModTime: e.ModTime}
	}
	return a.Put(e, nil)
}
