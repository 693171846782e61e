// Package kadeploy turns Kadeploy's environment descriptions into HCL.
package kadeploy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// MaxFileSize is the most that Convert reads, in bytes.
const MaxFileSize = 4 << 20

// Environment is what came of one description.
type Environment struct {
	Name    string   `json:"name"` // unique among those of its file
	HCL     string   `json:"hcl,omitempty"`
	Lost    []string `json:"lost,omitempty"`    // what the HCL leaves out
	Refusal string   `json:"refusal,omitempty"` // why there is no HCL
}

type script struct{ Archive, Script string }

type description struct {
	Name, Description, Version, Arch, OS, Visibility, Filesystem string

	Image struct{ File, Kind string }
	Boot  struct {
		Kernel string
		Params string `yaml:"kernel_params"`
	}
	Preinstall   script
	Postinstalls []script
	Multipart    bool
	Options      map[string]yaml.Node
	Variables    map[string]yaml.Node `yaml:"custom_variables"`
	Other        map[string]yaml.Node `yaml:",inline"`
}

// Convert reads YAML or JSON that holds a description, a list of them, or the Grid'5000 API's answer.
func Convert(data []byte) ([]Environment, error) {
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxFileSize>>20)
	}
	all, err := parse(usertext.Decode(data))
	if err != nil {
		return nil, fmt.Errorf("it is not a Kadeploy description in YAML or JSON: %w", err)
	}
	converted, uses := make([]Environment, len(all)), map[string]int{}
	for _, d := range all {
		uses[validName(d.Name)]++
	}
	taken := map[string]bool{}
	for i, d := range all {
		base := validName(d.Name)
		if uses[base] > 1 {
			base = validName(base + "-" + cmp.Or(d.Arch, d.Version))
		}
		e := &converted[i]
		for n := 2; e.Name == "" || taken[e.Name]; n++ {
			e.Name, base = base, fmt.Sprint(validName(d.Name), "-", n)
		}
		taken[e.Name] = true
		if err := d.convert(e); err != nil {
			*e = Environment{Name: e.Name, Refusal: err.Error()}
		}
	}
	return converted, nil
}

func parse(text string) (all []description, _ error) {
	// JSON has escapes that YAML lacks, and does not use them when it is written again.
	var value any
	if json.Unmarshal([]byte(text), &value) == nil {
		plain, _ := json.Marshal(value)
		text = string(plain)
	}
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		top := document.Content[0]
		var answer struct{ Items yaml.Node }
		if top.Decode(&answer) == nil && answer.Items.Kind == yaml.SequenceNode {
			top = &answer.Items
		}
		if top.Tag == "!!null" {
			continue
		} else if top.Kind != yaml.SequenceNode {
			top = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{top}}
		}
		var some []description
		if err := top.Decode(&some); err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	if len(all) == 0 || slices.ContainsFunc(all, func(d description) bool { return d.Name == "" }) {
		return nil, errors.New("it has no name")
	}
	return all, nil
}

var invalid = regexp.MustCompile(`[^a-z0-9._-]+`)

func validName(name string) string {
	return fmt.Sprintf("%.56s", cmp.Or(strings.Trim(invalid.ReplaceAllString(strings.ToLower(name), "-"), "._-"), "imported"))
}

func (d description) refusal() error {
	switch os, kind := strings.ToLower(d.OS), strings.ToLower(d.Image.Kind); {
	case os == "xen":
		return errors.New("it boots the Xen hypervisor, and deployer starts only Linux kernels")
	case os != "" && os != "linux":
		return fmt.Errorf("its os is %q, and deployer starts only Linux", d.OS)
	case kind == "dd":
		return errors.New("it is a dd image of a disk; mount it, and pack its root file system with tar")
	case kind == "fsa":
		return errors.New("it is an fsarchiver image; restore it, and pack its root file system with tar")
	case kind != "" && kind != "tar":
		return fmt.Errorf("its image is of the unknown kind %q", d.Image.Kind)
	case d.Multipart:
		return errors.New("it spans several partitions; pack them as one root file system with tar")
	case d.Image.File == "":
		return errors.New("it has no image.file")
	}
	return nil
}

var parameter = regexp.MustCompile(`(?:[^\s"]|"[^"]*")+`)

func (d description) convert(e *Environment) error {
	if err := d.refusal(); err != nil {
		return err
	}
	file := hclwrite.NewEmptyFile()
	env := file.Body().AppendNewBlock("environment", []string{e.Name}).Body()
	if d.Description != "" {
		env.SetAttributeValue("description", cty.StringVal(d.Description))
		env.AppendNewline()
	}
	image := env.AppendNewBlock("image", nil).Body()
	tarball, onServer := strings.CutPrefix(strings.TrimPrefix(d.Image.File, "local://"), "server://")
	if onServer {
		e.Lost = append(e.Lost, tarball+" is on the Kadeploy server; make it readable here, or change tarball")
	}
	image.SetAttributeValue("tarball", cty.StringVal(tarball))
	if d.Arch != "" {
		a, err := arch.Parse(d.Arch)
		if err != nil {
			return err
		}
		image.SetAttributeValue("arch", cty.StringVal(string(a)))
	}
	var params []cty.Value
	for _, param := range parameter.FindAllString(d.Boot.Params, -1) {
		if err := (environments.Settings{KernelParams: []string{param}}).Validate(); err != nil {
			e.Lost = append(e.Lost, fmt.Sprintf("the kernel parameter %q is left out: deployer does not allow it", param))
		} else {
			params = append(params, cty.StringVal(param))
		}
	}
	if len(params) > 0 {
		env.AppendNewBlock("kernel", nil).Body().SetAttributeValue("params", cty.ListVal(params))
	}
	e.HCL, e.Lost = string(hclwrite.Format(file.Bytes())), append(e.Lost, d.lost()...)
	parsed, err := environments.Parse(e.Name+".hcl", []byte(e.HCL))
	if err == nil {
		_, err = parsed.Evaluate(nil)
	}
	return err
}

// harmless are fields that only Kadeploy's own bookkeeping needs.
var harmless = []string{"alias", "author", "user", "destructive", "partition_type", "uid", "links"}

var newestKernel = regexp.MustCompile(`^(/boot)?(/vmlinu[xz])?$`)

func (d description) lost() (lost []string) {
	add := func(format string, args ...any) { lost = append(lost, fmt.Sprintf(format, args...)) }
	if d.Preinstall != (script{}) {
		add("the preinstall script %q of %q is left out: deployer partitions the disk itself", d.Preinstall.Script, d.Preinstall.Archive)
	}
	for _, s := range d.Postinstalls {
		if s != (script{}) {
			add("the postinstall script %q of %q is left out: deployer sets up the network and the site's mounts; put the rest in postinstall", s.Script, s.Archive)
		}
	}
	if !newestKernel.MatchString(d.Boot.Kernel) {
		add("boot.kernel %q is left out: the image's newest kernel boots", d.Boot.Kernel)
	}
	if d.Filesystem != "" && d.Filesystem != "ext4" {
		add("filesystem %q is left out: the root is ext4", d.Filesystem)
	}
	if d.Visibility != "" && d.Visibility != "private" {
		add("visibility %q is left out: the environment is private", d.Visibility)
	}
	for prefix, fields := range map[string]map[string]yaml.Node{"options.": d.Options, "custom_variables.": d.Variables, "": d.Other} {
		for name := range maps.Keys(fields) {
			if prefix != "" || !slices.Contains(harmless, name) {
				add("the field %q is left out", prefix+name)
			}
		}
	}
	slices.Sort(lost)
	return lost
}
