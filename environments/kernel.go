package environments

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/images/build"
	"github.com/deployer-hpc/deployer/internal/hclfile"
)

const (
	// x86 cuts the command line at 2048 bytes, and deployer adds its own parameters.
	kernelParamsLimit = 1500
	maxSysctls        = 1000
	maxSysctlLength   = 4096
)

type kernelBlock struct {
	Package  *hcl.Attribute `hcl:"package"`
	Image    *hcl.Attribute `hcl:"image"`
	Initrd   *hcl.Attribute `hcl:"initrd"`
	Modules  *hcl.Attribute `hcl:"modules"`
	Load     *hcl.Attribute `hcl:"load_modules"`
	Block    *hcl.Attribute `hcl:"block_modules"`
	Governor *hcl.Attribute `hcl:"governor"`
	Params   *hcl.Attribute `hcl:"params"`
	Sysctl   *hcl.Attribute `hcl:"sysctl"`
}

func (b *kernelBlock) decode(d *hclfile.Decoder, env *Environment) {
	env.Image.Kernel, _ = d.Optional(b.Package).Text(checkPackage)
	b.decodeOwn(d, env)
	env.Settings.LoadModules = d.Optional(b.Load).Texts(checkModule)
	blocked := d.Optional(b.Block)
	env.Settings.BlockModules = blocked.Texts(checkModule)
	blocked.Check(env.Settings.checkBlocked())
	env.Settings.Governor = decodeChoice(d.Optional(b.Governor), governors)

	params := d.Optional(b.Params)
	env.Settings.KernelParams = params.Texts(checkKernelParam)
	if err := checkKernelParamsLength(env.Settings.Cmdline()); params.IsSet() {
		params.Check(err)
	} else {
		blocked.Check(err)
	}

	sysctls := d.Optional(b.Sysctl)
	for _, entry := range sysctls.Map() {
		value, ok := sysctlValue(entry.Value)
		if s := (Sysctl{Key: entry.Key, Value: value}); ok && entry.Value.Check(s.check()) {
			env.Settings.Sysctl = append(env.Settings.Sysctl, s)
		}
	}
	sysctls.Check(checkSysctlKeys(env.Settings.Sysctl))
}

func (b *kernelBlock) decodeOwn(d *hclfile.Decoder, env *Environment) {
	image, initrd, modules := d.Optional(b.Image), d.Optional(b.Initrd), d.Optional(b.Modules)
	switch {
	case modules.IsList():
		modules.Check(errors.New("modules is the directory of your own kernel's modules; to load some by name, use load_modules"))
	case image.IsSet() && env.Image.Kernel != "":
		image.Check(errors.New("package and image both choose the kernel; remove one"))
	case image.IsSet():
		own := &build.OwnKernel{}
		own.Image, _ = image.Path()
		own.Initrd, _ = initrd.Path()
		own.Modules, _ = modules.Path()
		env.Image.OwnKernel = own
	default:
		for _, v := range []hclfile.Value{initrd, modules} {
			if v.IsSet() {
				v.Check(errors.New(`this goes with a kernel of your own; add image = "bzImage"`))
			}
		}
	}
}

var (
	governors     = choices{"CPU governor", []string{"performance", "powersave", "schedutil", "ondemand", "conservative", "userspace"}}
	modulePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{0,54}$`)
)

func checkModule(name string) error {
	if !modulePattern.MatchString(name) {
		return fmt.Errorf(`%.80q is not the name of a module; give one such as "msr" in each string, and its options in params, as "MODULE.OPTION=VALUE"`, name)
	}
	return nil
}

func (s Settings) checkBlocked() error {
	for _, name := range s.LoadModules {
		if slices.ContainsFunc(s.BlockModules, func(blocked string) bool { return underscored(blocked) == underscored(name) }) {
			return fmt.Errorf("module %s is both loaded and blocked; remove one", name)
		}
	}
	return nil
}

// underscored spells a module's name as the kernel does.
func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }

// Cmdline returns the kernel parameters, with those that other settings need.
func (s Settings) Cmdline() (params []string) {
	if len(s.BlockModules) > 0 { // also in the initrd, which has its own configuration
		params = append(params, "module_blacklist="+underscored(strings.Join(s.BlockModules, ",")))
	}
	if s.Governor != "" {
		params = append(params, "cpufreq.default_governor="+s.Governor)
	}
	return append(params, s.KernelParams...)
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
