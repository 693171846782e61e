package build

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/images/tree"
)

const resolvConf = "etc/resolv.conf"

// loan is a file that a tree has only while steps run in it.
type loan struct {
	path    string
	mode    uint32
	content []byte

	original        tree.Entry // with no Type if the tree had none
	originalContent []byte
}

// aptLoans give apt the host's proxy, and spare dpkg from syncing files that a crash would discard anyway.
func aptLoans(ctx context.Context) ([]*loan, error) {
	config, err := apt.Config(ctx)
	return []*loan{
		{path: apt.ConfigPath, mode: 0o644, content: config},
		{path: "etc/dpkg/dpkg.cfg.d/99deployer-build", mode: 0o644, content: []byte("force-unsafe-io\n")},
	}, err
}

// stepLoans let steps in source resolve names as the host does, and install packages.
func stepLoans(ctx context.Context, source *tree.Archive, opts Options) ([]*loan, error) {
	var loans []*loan
	if _, ok := source.Stat("usr/bin/dpkg"); ok {
		var err error
		if loans, err = aptLoans(ctx); err != nil {
			return nil, err
		}
		// Status 101 tells invoke-rc.d not to start the service.
		loans = append(loans, &loan{path: "usr/sbin/policy-rc.d", mode: 0o755, content: []byte("#!/bin/sh\nexit 101\n")})
	}
	for _, pattern := range mirror.Files {
		for _, name := range source.Glob(pattern) {
			if list := readText(source, name); opts.Mirrors.Rewrite(list) != list {
				loans = append(loans, &loan{path: name, mode: 0o644, content: []byte(opts.Mirrors.Rewrite(list))})
			}
		}
	}
	for _, name := range []string{resolvConf, "etc/hosts"} {
		content, err := os.ReadFile("/" + name)
		if opts.Remote != nil {
			content, err = opts.Remote.ReadFile(ctx, "/"+name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		loans = append(loans, &loan{path: name, mode: 0o644, content: slices.Concat(
			[]byte("# The build host's file, for the length of the build.\n"), content, []byte("\n"),
		)})
	}
	return loans, nil
}

func (l *loan) lend(a *tree.Archive) error {
	l.original, _ = a.Lstat(l.path)
	if l.original.Type == tree.File {
		var err error
		if l.originalContent, err = a.ReadFile(l.path); err != nil {
			return err
		}
	}
	e := plainFile(l.path)
	e.Mode = l.mode
	if l.original.Type == tree.File {
		e.Xattrs = l.original.Xattrs // its SELinux label
	}
	return a.Put(e, l.content)
}

// takeBack restores the tree's own file. If a step replaced the loan, the
// step's file stays; if a step added to it, the addition goes on the tree's own.
func (l *loan) takeBack(a *tree.Archive) error {
	e, _ := a.Lstat(l.path)
	if e.Type != tree.File {
		return nil
	}
	content, err := a.ReadFile(l.path)
	if err != nil {
		return err
	}
	before, after, found := bytes.Cut(content, l.content)
	switch {
	case !found:
		return nil
	case len(before)+len(after) > 0:
		return a.Put(e, slices.Concat(before, l.originalContent, after))
	case l.original.Type != 0:
		return a.Put(l.original, l.originalContent)
	}
	a.Remove(l.path)
	return nil
}
