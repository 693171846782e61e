package prepare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/images/packages"
	"github.com/deployer-hpc/deployer/images/tree"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// lock is the file NAME.lock beside NAME.hcl. The packages themselves are in NAME.lock.tar.
type lock struct {
	Format int    `json:"format"`
	Image  string `json:"image"`
	Recipe string `json:"recipe"` // the build's key
	// Asked is the image's oci or from, and Source what that or its tarball stood for.
	Asked    string        `json:"asked,omitempty"`
	Source   string        `json:"source,omitempty"`
	Mirrors  mirror.Set    `json:"mirrors,omitzero"` // whose names the kept indexes have
	Kept     string        `json:"kept,omitempty"`   // the checksum of the tar
	Packages packages.List `json:"packages"`

	path, text string
}

const (
	lockFormat  = 1
	maxLockSize = 4 << 20
	maxNamed    = 50 // differences
)

// LockPath returns the name of an environment file's lock.
func LockPath(file string) string { return strings.TrimSuffix(file, filepath.Ext(file)) + ".lock" }

// readLock returns nil for a source that has none.
func (s *Source) readLock() (*lock, error) {
	if s.Path == "" {
		return nil, nil
	}
	l := &lock{path: LockPath(s.Path)}
	data, err := usertext.ReadFile(l.path, maxLockSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		l.text = usertext.Decode(data)
		err = json.Unmarshal([]byte(l.text), l)
	}
	if err == nil && (l.Format != lockFormat || l.Image == "") {
		err = fmt.Errorf("it is not a lock of format %d", lockFormat)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w; `deployer env lock %s` writes it anew", l.path, err, s.Path)
	}
	return l, nil
}

// pin returns the recipe with the source that the lock found.
func (l *lock) pin(r build.Recipe) build.Recipe {
	switch {
	case r.Tarball != "" && r.Checksum == "" && l.Asked == "":
		r.Checksum = l.Source
	case r.OCI != "" && r.OCI == l.Asked && !filepath.IsAbs(r.OCI):
		r.OCI = l.Source
	}
	return r
}

// asked is the source's name, unless that is a path, which differs between machines.
func asked(r build.Recipe) string {
	if name := r.OCI + r.From; !environments.IsPath(name) {
		return name
	}
	return ""
}

// openKept returns nil if the lock has come without its packages.
func (l *lock) openKept() (*tree.Archive, *os.File, error) {
	f, err := os.Open(l.path + ".tar")
	if l.Kept == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, f, nil
	} else if err != nil {
		return nil, f, err
	}
	sum := sha256.New()
	size, err := io.Copy(sum, f)
	if err != nil || fmt.Sprintf("sha256:%x", sum.Sum(nil)) != l.Kept {
		return nil, f, cmp.Or(err, fault.Invalid.Errorf("%s is damaged, or is not that of %s", f.Name(), l.path))
	}
	kept, err := tree.Scan(f, size)
	return kept, f, err
}

// lockedImage gives the server the lock's image, or fails with what differs.
func (p Preparer) lockedImage(ctx context.Context, recipe build.Recipe, l *lock) (out image, _ error) {
	kept, f, err := l.openKept()
	defer f.Close()
	if err != nil {
		return out, err
	}
	if p.Build.CacheDir, p.Build.Kept = "", kept; kept != nil {
		p.Build.Mirrors = p.Build.Mirrors.WithRepositories(l.Mirrors)
	}
	plan, err := build.Resolve(ctx, l.pin(recipe), p.Build)
	if err != nil {
		return out, fault.Invalid.Errorf("as %s has it: %w", l.path, err)
	}
	defer plan.Close()
	if plan.Key != l.Recipe {
		return out, fault.Invalid.Errorf("the image's description, source, local files or variables are not those of %s; `deployer env lock` renews it", l.path)
	}
	_, err = p.Server.Image(ctx, l.Image)
	known := err == nil
	if known && !p.Build.Fresh {
		return image{digest: l.Image, source: plan.Origin()}, nil
	}
	if out, err = p.buildAndStore(ctx, plan, ""); err != nil || p.DryRun || out.digest == l.Image {
		return out, err
	}
	return out, p.explain(ctx, l, out.digest, known, kept == nil && l.Kept != "")
}

// explain says how an image differs from the lock's, which the server knows or not.
func (p Preparer) explain(ctx context.Context, l *lock, got string, known, withoutKept bool) error {
	list, err := p.Server.Packages(ctx, got)
	if err != nil {
		return err
	}
	var lines []string
	for _, d := range packages.Diff(l.Packages, list) {
		lines = append(lines, "package "+d.String())
	}
	if len(lines) == 0 && known {
		old, err := p.Server.Files(ctx, l.Image)
		now, failure := p.Server.Files(ctx, got)
		if err := errors.Join(err, failure); err != nil {
			return err
		}
		for _, d := range images.Diff(old, now) {
			lines = append(lines, d.String())
		}
	} else if len(lines) == 0 {
		lines = append(lines, "no package differs, so a step makes other files each time; with the locked image on the server, they would be named")
	}
	if len(lines) > maxNamed {
		lines = append(lines[:maxNamed], fmt.Sprintf("and %d more", len(lines)-maxNamed))
	}
	if withoutKept {
		lines = append(lines, l.path+".tar is missing, so the packages are today's")
	}
	return fault.Conflict.Errorf("the image is not that of %s:\n  %s\n`deployer env lock` accepts a new one", l.path, strings.Join(lines, "\n  "))
}

// lockingImage builds with today's sources and packages, and writes a lock that has them.
// parent is the digest of the version that it extends.
func (p Preparer) lockingImage(ctx context.Context, recipe build.Recipe, path, parent string) (out image, _ error) {
	tar, err := renameio.NewPendingFile(path+".tar", renameio.WithPermissions(0o666), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return out, err
	}
	defer tar.Cleanup()
	sum := sha256.New()
	p.Build.CacheDir, p.Build.Keep = "", io.MultiWriter(tar, sum)
	plan, err := build.Resolve(ctx, recipe, p.Build)
	if err != nil {
		return out, fault.Invalid.Wrap(err)
	}
	defer plan.Close()
	if out, err = p.buildAndStore(ctx, plan, plan.Key); err != nil {
		return out, err
	}
	l := lock{Format: lockFormat, Image: out.digest, Recipe: plan.Key, Asked: asked(recipe), Source: cmp.Or(parent, out.source)}
	if l.Packages, err = p.Server.Packages(ctx, out.digest); err != nil {
		return out, err
	}
	if size, _ := tar.Seek(0, io.SeekCurrent); size > 0 {
		l.Kept, l.Mirrors = fmt.Sprintf("sha256:%x", sum.Sum(nil)), mirror.Set{}.WithRepositories(p.Build.Mirrors)
		if err := tar.CloseAtomicallyReplace(); err != nil {
			return out, err
		}
	}
	text, err := json.MarshalIndent(l, "", "  ")
	if out.lock = string(text) + "\n"; err != nil {
		return out, err
	}
	return out, renameio.WriteFile(path, []byte(out.lock), 0o666)
}
