package environments

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/deployer-hpc/deployer/images/build"
)

func evaluate(src string, vars map[string]string) (*Environment, error) {
	f, err := Parse("dir/test.hcl", []byte(src))
	if err != nil {
		return nil, err
	}
	return f.Evaluate(vars)
}

func wantError(t *testing.T, src string, vars map[string]string, parts ...string) {
	t.Helper()
	_, err := evaluate(src, vars)
	if _, ok := errors.AsType[*Error](err); !ok {
		t.Errorf("%s\ngot %v, want an *Error", src, err)
		return
	}
	for _, part := range append(parts, "dir/test.hcl line ") {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%s\nno %q in:\n%v", src, part, err)
		}
	}
}

// withBlock puts the block on line 3 of an otherwise valid file.
func withBlock(block string) string {
	image := `image { debian = "trixie" }`
	if strings.HasPrefix(block, "image") {
		image = ""
	}
	return "environment \"test\" {\n" + image + "\n" + block + "\n}\n"
}

func TestDocumentedExample(t *testing.T) {
	page, err := os.ReadFile("../docs/environments.md")
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(page)
	if example == nil {
		t.Fatal("the page has no example")
	}
	got, err := evaluate(string(example[1]), map[string]string{"extra": "gdb, strace"})
	if err != nil {
		t.Fatal(err)
	}
	want := &Environment{
		Name:        "jumbo",
		Description: "Debian with Open MPI and jumbo frames",
		Image: build.Recipe{
			Debian:   "trixie",
			Packages: []string{"gcc", "numactl", "gdb", "strace"},
			Kernel:   "linux-image-rt-amd64",
			MPI:      "openmpi",
			Run:      []string{"echo built > /etc/motd"},
		},
		Settings: Settings{
			KernelParams: []string{"nosmt", "transparent_hugepage=never"},
			Sysctl:       []Sysctl{{"kernel.numa_balancing", "0"}, {"net.core.rmem_max", "268435456"}},
			MTU:          9000,
			MPI:          "openmpi",
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if err := got.Settings.Validate(); err != nil {
		t.Error(err)
	}
}

func TestShipped(t *testing.T) {
	if got := Shipped(); !slices.Contains(got, "debian-min") || !slices.Contains(got, "debian-mpi") {
		t.Errorf("Shipped() = %v", got)
	}
	if _, ok := ShippedSource("../debian-min"); ok {
		t.Error("found an environment that is not shipped")
	}
	for _, name := range Shipped() {
		src, _ := ShippedSource(name)
		plain, err := evaluate(string(src), nil)
		if err != nil {
			t.Fatal(err)
		}
		jumbo, err := evaluate(string(src), map[string]string{"mtu": "9000"})
		if err != nil {
			t.Fatal(err)
		}
		if plain.Name != name || plain.Settings.MTU != 0 || jumbo.Settings.MTU != 9000 || !cmp.Equal(plain.Image, jumbo.Image) {
			t.Errorf("%s: got %+v, and with mtu=9000 %+v", name, plain, jumbo)
		}
	}
}

func TestTarballIsRelativeToTheFile(t *testing.T) {
	want, err := filepath.Abs("dir/absent.tar")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"./absent.tar", want} {
		env, err := evaluate(withBlock(`image { tarball = "`+path+`" }`), nil)
		if err != nil || env.Image.Tarball != want {
			t.Errorf("%s: got %+v, %v; want %s", path, env, err, want)
		}
	}
}

const withVariables = `
variable "suite" { description = "Debian code name" }
variable "mtu" { default = 1500 }
variable "smt" { default = true }
variable "params" { default = ["quiet"] }
environment "test" {
  image { debian = var.suite }
  kernel { params = concat(var.params, var.smt ? [] : ["nosmt"]) }
  network { mtu = var.mtu }
}`

func TestVariables(t *testing.T) {
	f, err := Parse("test.hcl", []byte(withVariables))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]Variable{
		{Name: "suite", Description: "Debian code name", Required: true},
		{Name: "mtu", Default: "1500"},
		{Name: "smt", Default: "true"},
		{Name: "params", Default: `["quiet"]`},
	}, f.Variables()); diff != "" {
		t.Error(diff)
	}
	env, err := f.Evaluate(map[string]string{"suite": "sid", "mtu": "9000", "smt": "false", "params": `["isolcpus=1,2"]`})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(Settings{KernelParams: []string{"isolcpus=1,2", "nosmt"}, MTU: 9000}, env.Settings); diff != "" {
		t.Error(diff)
	}
}

func TestVariableErrors(t *testing.T) {
	wantError(t, withVariables, nil, "--var suite=VALUE", "line 2")
	for _, c := range []struct{ name, value, want string }{
		{"mut", "1", "its variables are: mtu, params, smt, suite"},
		{"mtu", "jumbo", "expected a number"},
		{"mtu", "", "expected a number"},
		{"mtu", "1e999999999", "expected a number"},
		{"mtu", "90", "MTU 90 is out of range"},
		{"smt", "maybe", "true or false"},
		{"params", "[quiet", "expected a list"},
		{"params", "root=/dev/sda", "set by deployer"},
	} {
		wantError(t, withVariables, map[string]string{"suite": "sid", c.name: c.value}, c.want)
	}
}

func TestInvalidBlocks(t *testing.T) {
	for block, want := range map[string]string{
		`image {}`:                  "Missing image source",
		`image { oci = "Cent OS" }`: "not a container image",
		`image { from = "quay.io/centos/centos:9" }`: "for a container image use oci",
		`image { debian = "--help" }`:                "not the name of a Debian suite",
		`image { tarball = "" }`:                     "empty",
		`image { tarball = "~/x.tar" }`:              "~ is not expanded",
		`image { tarball = "ftp://example.org/" }`:   "URL",
		`image { packages = "gcc" }`:                 "a list in brackets",
		`image { packages = ["gcc,make"] }`:          "not a package name",
		`image { packages = ["-y"] }`:                "not a package name",
		`image { packages = ["systemd-"] }`:          "not a package name",
		`image { packages = [null] }`:                "null",
		`image { run = [" "] }`:                      "empty",
		`image { pakages = [] }`:                     `Did you mean "packages"`,
		`kernel { package = "./linux.deb" }`:         "not a package name",
		`kernel { params = ["quiet root=/x"] }`:      "contains a space",
		`kernel { sysctl = { swappiness = 1 } }`:     "not a sysctl key",
		`kernel { sysctl = { "a.b" = [1] } }`:        "found a list",
		`kernel { sysctl = {"a.b"=1, "a.b"=2} }`:     "Duplicate key",
		`kernel { sysctl = ["a.b=1"] }`:              "a map in braces",
		`network { mtu = 0 }`:                        "out of range",
		`network { mtu = 1500.5 }`:                   "whole number",
		`network { mtu = "jumbo" }`:                  "whole number",
		`network { mtu = var.mtu }`:                  `"mtu"`,
		`mpi {}`:                                     `stack = "openmpi"`,
		`mpi { stack = "lam" }`:                      "openmpi, mpich, mvapich",
		`description = "\u001b[2J"`:                  "control character",
	} {
		wantError(t, withBlock(block), nil, want, "3: "+block)
	}
}

func TestInvalidFiles(t *testing.T) {
	valid := withBlock("")
	for src, want := range map[string]string{
		"":                      "Missing environment block",
		`environment "x" {}`:    "Missing image block",
		`environment "Caps" {}`: "lower-case",
		valid + valid:           "one environment",
		withBlock("image {\ndebian = \"sid\"\ntarball = \"x\"\n}"):    "exactly one source",
		valid + "variable \"a\" {}\nvariable \"a\" {}":                "already declared at test.hcl:5",
		valid + `variable "a b" {}`:                                   "Invalid variable name",
		valid + `variable "a" { type = "number" }`:                    "without quotes",
		valid + `variable "a" { default = { b = 1 } }`:                "list(string)",
		valid + `variable "a" { default = 1 / 0 }`:                    "infinity",
		valid + "variable \"a\" {\ntype = number\ndefault = \"x\"\n}": "not a number",
	} {
		wantError(t, src, nil, want)
	}
}

func TestValidate(t *testing.T) {
	for text, want := range map[string]string{
		`{}`: "",
		`{"kernel_params": ["dyndbg=\"file x.c +p\"", "rootwait"], "mtu": 576, "mpi": "mvapich"}`: "",
		`{"sysctl": [{"key": "net/ipv4/conf/*/rp_filter", "value": "1 2"}]}`:                      "",

		`{"kernel_params": ["a\nb"]}`:                              "printable ASCII",
		`{"kernel_params": ["a\u00a0root=x"]}`:                     "printable ASCII",
		`{"kernel_params": ["a=\"b"]}`:                             "unbalanced",
		`{"kernel_params": ["\"root=x\""]}`:                        "set by deployer",
		`{"kernel_params": ["deployer.id=1"]}`:                     "set by deployer",
		`{"kernel_params": ["--"]}`:                                "would hide",
		`{"kernel_params": [""]}`:                                  "no name",
		`{"kernel_params": ["` + strings.Repeat("a", 1500) + `"]}`: "under 1500",

		`{"sysctl": [{"key": "vm/../x", "value": "1"}]}`:                           "not a sysctl key",
		`{"sysctl": [{"key": "a.b", "value": "1\nc.d=2"}]}`:                        "control character",
		`{"sysctl": [{"key": "a.b"}]}`:                                             "no value",
		`{"sysctl": [{"key": "a.b", "value": "1"}, {"key": "a.b", "value": "2"}]}`: "twice",

		`{"mtu": -1}`:    "out of range",
		`{"mtu": 65536}`: "out of range",
		`{"mpi": "lam"}`: "unknown MPI stack",
	} {
		var s Settings
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			t.Fatal(err)
		}
		if err := s.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// Stored versions and exported files have digests like this one.
func TestDigestsStay(t *testing.T) {
	want := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(`{"image":"sha256:i","settings":{"mtu":9000,"mpi":"mpich"}}`)))
	if got := Digest("sha256:i", Settings{MTU: 9000, MPI: "mpich"}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
