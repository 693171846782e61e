// Package build turns a recipe into a canonical tar, without root.
package build

import (
	"reflect"

	"github.com/deployer-hpc/deployer/images/arch"
)

// Recipe is everything that decides an image's content. It has exactly one source. Its local paths are absolute.
type Recipe struct {
	Debian   string `json:"debian,omitempty"`   // a suite
	Tarball  string `json:"tarball,omitempty"`  // a path or a URL
	Checksum string `json:"checksum,omitempty"` // of Tarball, as sha256:HEX or sha512:HEX
	OCI      string `json:"oci,omitempty"`      // a reference to a registry, or PATH[#NAME]
	From     string `json:"from,omitempty"`     // an environment, whose image is Options.Parent

	Arch      arch.Arch  `json:"arch,omitempty"` // empty to tell from the tree
	Packages  []string   `json:"packages,omitempty"`
	Kernel    string     `json:"kernel,omitempty"` // a package; empty for the source's own
	OwnKernel *OwnKernel `json:"own_kernel,omitempty"`
	MPI       string     `json:"mpi,omitempty"` // a stack, whose packages are added
	Files     []File     `json:"files,omitempty"`
	Run       []string   `json:"run,omitempty"`
}

// IsParent reports whether the recipe extends an environment and leaves its image as it is.
func (r Recipe) IsParent() bool { return r.From != "" && reflect.DeepEqual(r, Recipe{From: r.From}) }

// OwnKernel is a kernel that the user built.
type OwnKernel struct {
	Image   string `json:"image"`
	Initrd  string `json:"initrd,omitempty"`  // empty to have one made
	Modules string `json:"modules,omitempty"` // a directory
}

// File is put in the image: Source if there is one, which may be a directory, or else Content.
type File struct {
	Path    string `json:"path"`
	Source  string `json:"source,omitempty"`
	Content string `json:"content,omitempty"`
	Mode    uint32 `json:"mode,omitempty"`  // 0 for 0644, or 0755 if the source can be run
	Owner   string `json:"owner,omitempty"` // USER[:GROUP]; empty for root
}
