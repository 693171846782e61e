package build

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/deployer-hpc/deployer/images/tree"
)

// upload is a File whose source was read.
type upload struct {
	File
	id      string
	entries []tree.Entry
	sources []string // of each entry; empty for Content
}

func findUpload(f File) (*upload, error) {
	u, target := &upload{File: f}, strings.TrimPrefix(path.Clean(f.Path), "/")
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %o\n", target, f.Content, f.Owner, f.Mode)
	if f.Source == "" {
		e := plainFile(target)
		e.Mode = cmp.Or(f.Mode, e.Mode)
		u.entries, u.sources = []tree.Entry{e}, []string{""}
	} else if err := u.walk(target, sum); err != nil {
		return nil, fmt.Errorf("the source of %s: %w", f.Path, err)
	}
	u.id = fmt.Sprintf("%x", sum.Sum(nil))
	return u, nil
}

// walk lists the source. Times, owners and the umask differ between copies of a project, so they do not count.
func (u *upload) walk(target string, sum io.Writer) error {
	top, err := filepath.EvalSymlinks(u.Source)
	if err != nil {
		return err
	}
	return filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		e := plainFile(path.Join(target, strings.TrimPrefix(name, top)))
		switch {
		case info.IsDir():
			e.Type, e.Mode = tree.Dir, 0o755
		case info.Mode().Type() == fs.ModeSymlink:
			e.Type = tree.Symlink
			e.Link, err = os.Readlink(name)
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a file, a directory or a link", name)
		case u.Mode != 0:
			e.Mode = u.Mode
		case info.Mode()&0o100 != 0:
			e.Mode = 0o755
		}
		if e.Type == tree.File {
			var content io.Reader
			if content, err = openOnce(name); err == nil {
				e.Size, err = io.Copy(sum, content)
			}
		}
		fmt.Fprintf(sum, "%q %c %o %d %q\n", e.Path, e.Type, e.Mode, e.Size, e.Link)
		u.entries, u.sources = append(u.entries, e), append(u.sources, name)
		return err
	})
}

// once is a file that closes itself at its end.
type once struct{ f *os.File }

func openOnce(name string) (io.Reader, error) {
	f, err := os.Open(name)
	return once{f}, err
}

func (o once) Read(p []byte) (int, error) {
	n, err := o.f.Read(p)
	if err != nil {
		_ = o.f.Close()
	}
	return n, err
}

func (b *builder) put(u *upload) error {
	b.history = append(b.history, u.id)
	uid, gid, err := tree.ParseOwner(cmp.Or(u.Owner, "0"), []byte(readText(b.archive, "etc/passwd")), []byte(readText(b.archive, "etc/group")))
	for i := 0; i < len(u.entries) && err == nil; i++ {
		e := u.entries[i]
		e.UID, e.GID = uid, gid
		switch old, _ := b.archive.Stat(e.Path); {
		case old.Type == tree.Dir && e.Type == tree.Dir: // perhaps behind a link, which must stay
		case old.Type == tree.Dir && e.Type == tree.File:
			err = fmt.Errorf("/%s is a directory in the image; name the file itself", e.Path)
		case u.Source == "":
			err = b.archive.Put(e, []byte(u.Content))
		default:
			err = b.archive.PutFrom(e, func() (io.Reader, error) { return openOnce(u.sources[i]) })
		}
	}
	if err != nil {
		return fmt.Errorf("file %s: %w", u.Path, err)
	}
	return nil
}
