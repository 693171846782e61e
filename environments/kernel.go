package environments

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

const (
	// x86 cuts the command line at 2048 bytes, and deployer adds its own parameters.
	kernelParamsLimit = 1500
	maxSysctls        = 1000
	maxSysctlLength   = 4096
)

type kernelBlock struct {
	Package *hcl.Attribute `hcl:"package"`
	Params  *hcl.Attribute `hcl:"params"`
	Sysctl  *hcl.Attribute `hcl:"sysctl"`
}

func (b *kernelBlock) decode(d *hclfile.Decoder, env *Environment) {
	env.Image.Kernel, _ = d.Optional(b.Package).Text(checkPackage)

	params := d.Optional(b.Params)
	env.Settings.KernelParams = params.Texts(checkKernelParam)
	params.Check(checkKernelParamsLength(env.Settings.KernelParams))

	sysctls := d.Optional(b.Sysctl)
	for _, entry := range sysctls.Map() {
		value, ok := sysctlValue(entry.Value)
		if s := (Sysctl{Key: entry.Key, Value: value}); ok && entry.Value.Check(s.check()) {
			env.Settings.Sysctl = append(env.Settings.Sysctl, s)
		}
	}
	sysctls.Check(checkSysctlKeys(env.Settings.Sysctl))
}

// sysctlValue writes a bool as the kernel reads it.
func sysctlValue(v hclfile.Value) (string, bool) {
	switch raw, _ := v.Raw(); {
	case raw.RawEquals(cty.True):
		return "1", true
	case raw.RawEquals(cty.False):
		return "0", true
	}
	return v.Text()
}

func checkKernelParam(param string) error {
	quoted := false
	for _, r := range param {
		switch {
		// Beyond ASCII, the kernel takes the byte 0xA0 for a space.
		case r < ' ' || r > '~':
			return fmt.Errorf("kernel parameter %.80q contains %q; use printable ASCII", param, r)
		case r == '"':
			quoted = !quoted
		case r == ' ' && !quoted:
			return fmt.Errorf("kernel parameter %.80q contains a space; give one parameter in each string, or put the value in double quotes", param)
		}
	}
	if quoted {
		return fmt.Errorf("kernel parameter %.80q has an unbalanced quote; close it", param)
	}
	// The kernel drops the quotes around a whole parameter too.
	switch name, _, _ := strings.Cut(strings.ReplaceAll(param, `"`, ""), "="); {
	case name == "":
		return fmt.Errorf("kernel parameter %.80q has no name; remove it", param)
	case strings.Contains(name, " "):
		return fmt.Errorf("kernel parameter %.80q has a space in its name; give one parameter in each string", param)
	case name == "--":
		return errors.New(`kernel parameter "--" would hide the parameters that deployer adds; remove it`)
	case name == "root" || strings.HasPrefix(name, "deployer."):
		return fmt.Errorf("kernel parameter %.80q is set by deployer; remove it", param)
	}
	return nil
}

func checkKernelParamsLength(params []string) error {
	if n := len(strings.Join(params, " ")); n >= kernelParamsLimit {
		return fmt.Errorf("the kernel parameters take %d bytes; keep them under %d", n, kernelParamsLimit)
	}
	return nil
}

// Keys are those of sysctl.d(5), with dots or slashes, and * for interfaces.
var sysctlKey = regexp.MustCompile(`^[a-z][a-z0-9_]*([./][A-Za-z0-9_*:@+-]+)+$`)

func (s Sysctl) check() error {
	switch {
	case len(s.Key) > 255 || !sysctlKey.MatchString(s.Key):
		return fmt.Errorf(`%.80q is not a sysctl key; write one such as "net.core.rmem_max"`, s.Key)
	case strings.TrimSpace(s.Value) == "":
		return fmt.Errorf("sysctl %s has no value; give one, or remove the key", s.Key)
	case len(s.Value) > maxSysctlLength:
		return fmt.Errorf("the value of sysctl %s is too long; use at most %d bytes", s.Key, maxSysctlLength)
	case !utf8.ValidString(s.Value) || strings.ContainsFunc(s.Value, unicode.IsControl):
		return fmt.Errorf("the value of sysctl %s contains a control character; write one line, with spaces between fields", s.Key)
	}
	return nil
}

func checkSysctlKeys(sysctls []Sysctl) error {
	if len(sysctls) > maxSysctls {
		return fmt.Errorf("%d sysctls are too many; set at most %d", len(sysctls), maxSysctls)
	}
	seen := map[string]bool{}
	for _, s := range sysctls {
		if seen[s.Key] {
			return fmt.Errorf("sysctl %s is set twice; remove one", s.Key)
		}
		seen[s.Key] = true
	}
	return nil
}
