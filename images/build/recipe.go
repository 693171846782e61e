// Package build turns a recipe into a canonical tar, without root.
package build

// Recipe is everything that decides an image's content. It has exactly one source.
type Recipe struct {
	Debian  string `json:"debian,omitempty"`  // a suite
	Tarball string `json:"tarball,omitempty"` // an absolute path

	Packages []string `json:"packages,omitempty"`
	Kernel   string   `json:"kernel,omitempty"` // a package; empty for the source's own
	MPI      string   `json:"mpi,omitempty"`    // a stack, whose packages are added
	Run      []string `json:"run,omitempty"`
}
