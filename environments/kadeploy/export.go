package kadeploy

import "go.yaml.in/yaml/v3"

// Exported is what a description says of a tarball that is compressed with zstd.
type Exported struct {
	Name, Description, Author, Arch string
	Version                         int
	File, Kernel, Initrd, Params    string
}

// YAML returns the description.
func (e Exported) YAML() ([]byte, error) {
	type image struct{ File, Kind, Compression string }
	type boot struct {
		Kernel, Initrd string
		Params         string `yaml:"kernel_params,omitempty"`
	}
	const linux = 0x83
	return yaml.Marshal(struct {
		Name                                      string
		Version                                   int
		Description, Author, Arch, Visibility, OS string
		Destructive, Multipart                    bool
		Image                                     image
		Boot                                      boot
		Filesystem                                string
		PartitionType                             int `yaml:"partition_type"`
	}{e.Name, e.Version, e.Description, e.Author, e.Arch, "private", "linux", false, false,
		image{e.File, "tar", "zstd"}, boot{e.Kernel, e.Initrd, e.Params}, "ext4", linux})
}
