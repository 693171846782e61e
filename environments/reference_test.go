package environments

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func valid(t *testing.T, source string) *Environment {
	t.Helper()
	file, err := Parse("/project/example.hcl", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	env, err := file.Evaluate(nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := env.Settings.Validate(); err != nil {
		t.Fatal(err)
	}
	return env
}

func TestTheReferenceIsWholeAndItsExamplesAreValid(t *testing.T) {
	text, err := os.ReadFile("../docs/environments.md")
	cuda, _ := os.ReadFile("../examples/cuda.hcl")
	if err != nil {
		t.Fatal(err)
	}
	valid(t, string(cuda))
	examples := ""
	for _, m := range regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		valid(t, m[1])
		examples += m[1]
	}
	var visit func(reflect.Type)
	visit = func(block reflect.Type) {
		for field := range block.Fields() {
			switch name, kind, _ := strings.Cut(field.Tag.Get("hcl"), ","); kind {
			case "block":
				visit(field.Type.Elem())
			case "":
				if !regexp.MustCompile("[`.]"+name+"`.*\\|").Match(text) || !regexp.MustCompile(`\b`+name+` +=`).MatchString(examples) {
					t.Errorf("%s of %s is in no table, or in no example", name, block.Name())
				}
			}
		}
	}
	visit(reflect.TypeFor[fileBody]())
}

func TestExtending(t *testing.T) {
	settings := func(body string) Settings {
		return valid(t, "environment \"e\" {\nimage { from = \"p\" }\n"+strings.ReplaceAll(body, ";", "\n")+"\n}").Settings
	}
	got := settings(`kernel {;params = ["b"];sysctl = {"a.a" = 2};block_modules = ["x-y"];};network { mtus = {b = 1000} };account = false;mount "/m" { source = "new:/" }`).
		Extending(settings(`kernel {;params = ["a"];sysctl = {"a.a" = 1, "z.z" = 1};load_modules = ["x_y", "k"];};network {;mtu = 9000;mtus = {a = 2000};}
			account = true;mpi { stack = "mpich" };mount "/m" { source = "old:/" }`))
	want := settings(`kernel {;params = ["a", "b"];sysctl = {"a.a" = 2, "z.z" = 1};load_modules = ["k"];block_modules = ["x-y"];}
		network {;mtu = 9000;mtus = {a = 2000, b = 1000};};account = false;mpi { stack = "mpich" };mount "/m" { source = "new:/" }`)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	for body, want := range map[string]string{
		`mpi { stack = "mvapich" }`:                                  "no package of MVAPICH",
		"mpi {\nstack = \"mpich\"\nprefix = \"/a:b\"\n}":             "cannot be an MPI prefix",
		`kernel { modules = ["msr"] }`:                               "use load_modules",
		`kernel { initrd = "initrd" }`:                               "a kernel of your own",
		`kernel { load_modules = ["a; reboot"] }`:                    "not the name of a module",
		`kernel { governor = "fast" }`:                               "performance, powersave",
		`disk { swap = "4" }`:                                        "not a size",
		`mount "data" { source = "a:/b" }`:                           "not an absolute path",
		`mount "/data" { source = "a:/b\n/dev/sda / ext4" }`:         "cannot be mounted",
		"mount \"/d\" {\nsource = \"a:/b\"\noptions = \"ro, bg\"\n}": "have a space",
	} {
		file, err := Parse("e.hcl", []byte("environment \"e\" {\nimage { debian = \"trixie\" }\n"+body+"\n}"))
		if err == nil {
			_, err = file.Evaluate(nil)
		}
		if err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}
