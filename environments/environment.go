package environments

import (
	"errors"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Environment is an image and the settings to apply with it.
type Environment struct {
	Name        string       `json:"name"`
	Description string       `json:"description,omitempty"`
	Image       build.Recipe `json:"image"`
	Settings    Settings     `json:"settings"`
}

type environmentBlock struct {
	Name        string         `hcl:"name,label"`
	Range       hcl.Range      `hcl:",def_range"`
	Description *hcl.Attribute `hcl:"description"`
	Image       *imageBlock    `hcl:"image,block"`
	Kernel      *kernelBlock   `hcl:"kernel,block"`
	Network     *networkBlock  `hcl:"network,block"`
	MPI         *mpiBlock      `hcl:"mpi,block"`
	Disk        *diskBlock     `hcl:"disk,block"`
	Mounts      []MountBlock   `hcl:"mount,block"`
	Account     *hcl.Attribute `hcl:"account"`
	Postinstall *hcl.Attribute `hcl:"postinstall"`
}

// Evaluate gives the variables their values, written as on the command line,
// and checks the result. It opens no file.
func (f *File) Evaluate(vars map[string]string) (*Environment, error) {
	values, err := f.bind(vars)
	if err != nil {
		return nil, err
	}
	d := f.source.NewDecoder(values)
	b := f.environment
	env := &Environment{Name: b.Name, Description: decodeDescription(d.Optional(b.Description))}
	if b.Image == nil {
		d.Report(b.Range, "Missing image block", `add a block such as image { debian = "trixie" }`)
	} else {
		b.Image.decode(d, env)
	}
	if b.Kernel != nil {
		b.Kernel.decode(d, env)
	}
	if b.Network != nil {
		b.Network.decode(d, env)
	}
	if b.MPI != nil {
		b.MPI.decode(d, env)
	}
	if b.Disk != nil {
		b.Disk.decode(d, env)
	}
	env.Settings.Mounts = DecodeMounts(d, b.Mounts)
	env.Settings.Account = d.Optional(b.Account).Bool()
	env.Settings.Postinstall = d.Optional(b.Postinstall).Texts(checkCommand)
	if err := d.Err(); err != nil {
		return nil, err
	}
	return env, nil
}

// decodeDescription returns one line, since descriptions are shown in tables.
func decodeDescription(v hclfile.Value) string {
	text, _ := v.Text()
	text = strings.Join(strings.Fields(text), " ")
	if strings.ContainsFunc(text, unicode.IsControl) {
		v.Check(errors.New("the description contains a control character; remove it"))
	}
	return text
}
