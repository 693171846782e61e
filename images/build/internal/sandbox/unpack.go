package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/tree"
)

// source remembers what the unpacked files cannot hold.
type source struct {
	entries map[string]tree.Entry // a hard link has its target's
	devices map[uint64]tree.Entry // by the inode number of their stand-ins
}

// unpack makes dir/RootDir the tree in r, and the working directory.
//
// Nothing can land outside it: tree.Reader lets through only new, clean paths
// whose parents are directories that were made here.
func unpack(r io.Reader, dir string) (*source, error) {
	if err := makeRoot(dir); err != nil {
		return nil, err
	}
	s := &source{map[string]tree.Entry{}, map[uint64]tree.Entry{}}
	var dirs []tree.Entry
	for entries := tree.NewReader(bufio.NewReaderSize(r, 1<<20)); ; {
		e, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		s.entries[e.Path] = e
		switch err = s.create(e, entries); {
		case err != nil:
		case e.Type == tree.HardLink:
			s.entries[e.Path] = s.entries[e.Link]
		case e.Type == tree.Dir:
			dirs = append(dirs, e)
		default:
			err = setMetadata(e)
		}
		if err != nil {
			return nil, fmt.Errorf("/%s: %w", e.Path, err)
		}
	}
	// Directories come last, or their children would inherit ACLs and change their times.
	for _, e := range slices.Backward(dirs) {
		if err := setMetadata(e); err != nil {
			return nil, fmt.Errorf("/%s: %w", e.Path, err)
		}
	}
	return s, nil
}

func makeRoot(dir string) error {
	// Nothing may be inherited from the host's temporary directory.
	if err := unix.Removexattr(dir, tree.DefaultACL); err != nil && err != unix.ENODATA && err != unix.ENOTSUP {
		return fmt.Errorf("removing the default ACL of %s: %w", dir, err)
	}
	root := filepath.Join(dir, RootDir)
	return errors.Join(os.Chmod(dir, 0o700), os.Mkdir(root, 0o755), os.Chdir(root))
}

func (s *source) create(e tree.Entry, content io.Reader) error {
	switch e.Type {
	case tree.Dir:
		if e.Path == "." {
			return nil
		}
		return unix.Mkdir(e.Path, 0o700)
	case tree.HardLink:
		return unix.Link(e.Link, e.Path)
	case tree.Symlink:
		return unix.Symlink(e.Link, e.Path)
	case tree.FIFO:
		return unix.Mkfifo(e.Path, 0o600)
	case tree.Char, tree.Block:
		return s.standIn(e)
	}
	f, err := os.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// standIn makes a socket in a device's place, which steps can move, change or remove.
func (s *source) standIn(e tree.Entry) error {
	var st unix.Stat_t
	if err := errors.Join(unix.Mknod(e.Path, unix.S_IFSOCK, 0), unix.Lstat(e.Path, &st)); err != nil {
		return err
	}
	s.devices[st.Ino] = e
	// A link beside the tree keeps the inode number from being used again.
	return unix.Link(e.Path, "../device-"+strconv.Itoa(len(s.devices)))
}

// setMetadata sets the owner first, since that clears setuid bits and capabilities.
func setMetadata(e tree.Entry) error {
	if err := unix.Lchown(e.Path, int(e.UID), int(e.GID)); err != nil {
		return fmt.Errorf("setting the owner %d:%d: %w; your ranges in /etc/subuid and /etc/subgid must be that long, and TMPDIR a local disk", e.UID, e.GID, err)
	}
	if e.Type != tree.Symlink {
		if err := unix.Chmod(e.Path, e.Mode); err != nil {
			return err
		}
	}
	for _, x := range e.Xattrs {
		if !settable(e.Type, x.Name) {
			continue
		}
		if err := unix.Lsetxattr(e.Path, x.Name, []byte(x.Value), 0); err != nil {
			return fmt.Errorf("setting %s: %w; TMPDIR must be on a file system with extended attributes and ACLs", x.Name, err)
		}
	}
	t, err := unix.TimeToTimespec(e.ModTime)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, e.Path, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}
