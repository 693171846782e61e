package build

import (
	"github.com/deployer-hpc/deployer/images/tree"
)

func plainFile(path string) tree.Entry {
	return tree.Entry{Path: path, Type: tree.File, Mode: 0o644, ModTime: epoch}
}

func symlink(path, target string) tree.Entry {
	return tree.Entry{Path: path, Type: tree.Symlink, Link: target, ModTime: epoch}
}

// readText returns a small file of the tree, or nothing.
func readText(a *tree.Archive, name string) string {
	content, _ := a.ReadFile(name)
	return string(content)
}
