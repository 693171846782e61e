package kadeploy

import (
	"testing"

	"github.com/deployer-hpc/deployer/environments"
)

func FuzzConvert(f *testing.F) {
	f.Add("name: e\ndescription: \"${x} \\\"\"\nos: linux\nimage: {file: /e.tgz, kind: tar, compression: gzip}\nboot: {kernel: /vmlinuz, initrd: /initrd.img, kernel_params: a=b}\n")
	f.Add(`[{"name": "e", "os": "xen", "postinstalls": [{"archive": "a", "script": "g5k-postinstall --net debian"}]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		all, _ := Convert([]byte(text))
		for _, e := range all {
			if _, err := environments.Parse("e.hcl", []byte(e.HCL)); len(e.HCL) > 0 && err != nil {
				t.Errorf("%v in\n%s", err, e.HCL)
			}
		}
	})
}
