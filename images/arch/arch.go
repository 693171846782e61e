// Package arch names kinds of processor, and knows which can run which.
package arch

import (
	"debug/elf"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

// Arch is an architecture or, on x86-64, a level of it. The empty one is unknown.
type Arch string

// The architectures.
const (
	X86   Arch = "x86_64"
	X86v2 Arch = "x86-64-v2"
	X86v3 Arch = "x86-64-v3"
	X86v4 Arch = "x86-64-v4"
	Arm   Arch = "aarch64"
	Power Arch = "ppc64le"
)

var (
	levels   = []Arch{X86, X86v2, X86v3, X86v4}
	families = map[string]Arch{"amd64": X86, "arm64": Arm, "ppc64le": Power} // by the names of Go and OCI
)

// Parse reads a name in any case, with either separator.
func Parse(name string) (Arch, error) {
	plain := strings.NewReplacer("-", "_").Replace
	all := append(slices.Clone(levels), Arm, Power)
	for _, a := range all {
		if strings.EqualFold(plain(name), plain(string(a))) {
			return a, nil
		}
	}
	if a, ok := families[strings.ToLower(name)]; ok {
		return a, nil
	}
	return "", fmt.Errorf("unknown architecture %.80q; use one of %q", name, all)
}

// Family drops the level.
func (a Arch) Family() Arch {
	if slices.Contains(levels, a) {
		return X86
	}
	return a
}

// OCI returns the family as container images name it.
func (a Arch) OCI() string {
	for name, family := range families {
		if family == a.Family() {
			return name
		}
	}
	return "amd64"
}

// Runs tells whether a processor runs programs that need another. What is unknown passes.
func (a Arch) Runs(need Arch) bool {
	return a == "" || need == "" || a.Family() == need.Family() && slices.Index(levels, a) >= slices.Index(levels, need)
}

// OfProgram returns the family of an ELF file.
func OfProgram(program io.ReaderAt) Arch {
	f, err := elf.NewFile(program)
	if err != nil {
		return ""
	}
	return map[elf.Machine]Arch{elf.EM_X86_64: X86, elf.EM_AARCH64: Arm, elf.EM_PPC64: Power}[f.Machine]
}

// levelFlags is what each level above the first adds (x86-64 psABI, table 3.1), as /proc/cpuinfo spells it.
var levelFlags = []string{
	"cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
	"avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
	"avx512f avx512bw avx512cd avx512dq avx512vl",
}

// OfMachine returns what this machine is, given the flags of its /proc/cpuinfo.
func OfMachine(flags []string) Arch {
	if family := families[runtime.GOARCH]; family != X86 {
		return family
	}
	for level, added := range levelFlags {
		for flag := range strings.FieldsSeq(added) {
			if !slices.Contains(flags, flag) {
				return levels[level]
			}
		}
	}
	return X86v4
}
