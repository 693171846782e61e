package build

import (
	"bytes"
	"context"
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/images/selinux"
	"github.com/deployer-hpc/deployer/images/tree"
)

func containerOf(t *testing.T, trees ...testTree) v1.Image {
	image, err := mutate.Config(empty.Image, v1.Config{Env: []string{"CUDA_HOME=/opt/cuda", "container=oci"}})
	must(t, err)
	for _, s := range trees {
		layer, err := tarball.LayerFromFile(tempFile(t, s.tar()))
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
	}
	return image
}

func TestContainerSourcesAgree(t *testing.T) {
	base, top := bootable(t), testTree{t, tree.NewArchive()}
	base.file(".dockerenv", "")
	base.file("gone", "")
	base.put(symlink(unitDir+"systemd-remount-fs.service", os.DevNull), "")
	top.file(".wh.gone", "")
	image := containerOf(t, base, top)

	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "pw" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, dir := server.Listener.Addr().String(), t.TempDir()
	tag, err := name.NewTag(host + "/hub/library/base:1")
	must(t, err)
	push := func(image v1.Image) {
		must(t, remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: "me", Password: "pw"})))
	}
	push(image)
	must(t, tarball.WriteToFile(dir+"/saved.tar", tag, image))
	index, err := layout.Write(dir+"/layout", empty.Index)
	must(t, err)
	for label, image := range map[string]v1.Image{"one": image, "other": empty.Image} {
		must(t, index.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": label})))
	}

	t.Setenv("DOCKER_CONFIG", dir)
	_, err = Build(t.Context(), Recipe{OCI: tag.String()}, Options{})
	wantError(t, err, "docker login")
	_, err = Build(t.Context(), Recipe{OCI: dir + "/layout"}, Options{})
	wantError(t, err, "#NAME", `"other"`)
	must(t, os.WriteFile(dir+"/config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": "bWU6cHc="}}}`, host), 0o600))

	built := buildImage(t, Recipe{OCI: tag.String()})
	for _, path := range []string{"gone", ".wh.gone", ".dockerenv", unitDir + "systemd-remount-fs.service"} {
		if _, ok := built.entries[path]; ok {
			t.Errorf("%s is in the image", path)
		}
	}
	if got := built.content[environmentFile]; got != "CUDA_HOME=\"/opt/cuda\"\n" {
		t.Errorf("logins get %q", got)
	}
	for _, source := range []string{dir + "/saved.tar", dir + "/layout#one"} {
		if buildImage(t, Recipe{OCI: source}).digest != built.digest {
			t.Errorf("%s gives another tree", source)
		}
	}

	key := func(reference string, opts Options) string {
		p, err := Resolve(t.Context(), Recipe{OCI: reference}, opts)
		must(t, err)
		return p.Key
	}
	before := key(tag.String(), Options{})
	if key("registry.invalid/library/base:1", Options{Mirrors: mirror.Set{Registries: map[string]string{"registry.invalid": host + "/hub"}}}) != before {
		t.Error("the site's mirror gives another image")
	}
	if push(containerOf(t, base)); key(tag.String(), Options{}) == before {
		t.Error("the tag has moved, and the old image would be deployed")
	}
}

func TestATarballFromAURL(t *testing.T) {
	watchTemp(t)
	source := bootable(t)
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(source.recipe().Tarball))))
	defer server.Close()
	address, sum := server.URL+"/root.tar", fmt.Sprintf("sha512:%x", sha512.Sum512(source.tar()))
	if want := buildImage(t, source.recipe()).digest; buildImage(t, Recipe{Tarball: address}).digest != want || buildImage(t, Recipe{Tarball: address, Checksum: sum}).digest != want {
		t.Error("the tree differs from the local one")
	}
	_, err := Build(t.Context(), Recipe{Tarball: address, Checksum: "sha256:00"}, Options{})
	wantError(t, err, "its checksum is sha256:", "not sha256:00")
	_, err = Build(t.Context(), Recipe{Tarball: strings.Replace(address, "//", "//me:secret@", 1) + ".gone"}, Options{})
	wantError(t, err, "404", "me:xxxxx@")
}

func TestUnchangedStepsAreReused(t *testing.T) {
	source, cacheDir := withShell(t).recipe(), t.TempDir()
	ran := func(content string, steps ...string) string {
		var output bytes.Buffer
		recipe := Recipe{Tarball: source.Tarball, Files: []File{{Path: "/in", Content: content}}, Run: steps}
		result, err := Build(t.Context(), recipe, Options{CacheDir: cacheDir, Log: &output})
		must(t, err)
		must(t, result.Close())
		return strings.Join(strings.Fields(output.String()), " ")
	}
	got := []string{ran("a", "echo 1 | tee /x", "echo 2"), ran("a", "echo 1 | tee /x", "cat /x /in"), ran("b", "echo 1 | tee /x", "echo 2")}
	if fmt.Sprintf("%q", got) != `["1 2" "1 a" "1 2"]` || ran("a", "echo 1 | tee /x", "echo 3") != "3" {
		t.Errorf("the steps printed %q", got)
	}
}

func TestStepsOnAnotherMachine(t *testing.T) {
	recipe, scripts := withShell(t).recipe("echo there > /made"), 0
	dir := t.TempDir()
	opts := Options{Remote: func(ctx context.Context, script string) *exec.Cmd {
		scripts++
		return exec.CommandContext(ctx, "sh", "-c", strings.ReplaceAll(script, "/var/tmp", dir))
	}}
	result, err := Build(t.Context(), recipe, opts)
	must(t, err)
	defer result.Close()
	if got := readText(result.archive, "made"); got != "there\n" || scripts == 0 {
		t.Errorf("%d scripts made %q", scripts, got)
	}
	recipe.Run = []string{"echo the cause; false"}
	_, err = Build(t.Context(), recipe, opts)
	wantError(t, err, "run step 1", "the cause")
}

// bzImage is the header of one.
func bzImage(version string) []byte {
	head := make([]byte, 0x300)
	copy(head[0x202:], "HdrS")
	binary.LittleEndian.PutUint16(head[0x20e:], 0x100)
	return append(head, version+" (me@here) #1\x00"...)
}

func TestFilesAndAKernelOfOnesOwn(t *testing.T) {
	source, dir := bootable(t), t.TempDir()
	source.file("etc/passwd", "munge:x:7:7::/:/bin/sh\n")
	source.file("etc/selinux/config", "SELINUX=enforcing\n")
	source.file("etc/selinux/targeted/contexts/files/file_contexts", "/.* default_t\n/opt/run -- exact_t\n/opt(/.*)? usr_t\n/opt/.* -l <<none>>\n")
	source.put(symlink("srv", "opt"), "")
	source.put(tree.Entry{Path: "opt/old", Type: tree.File, Xattrs: []tree.Xattr{{Name: selinux.Attribute, Value: "kept_t\x00"}}}, "")
	modules := dir + "/out/lib/modules/0.9-mine"
	must(t, os.MkdirAll(modules, 0o700))
	must(t, os.WriteFile(modules+"/run", []byte("text"), 0o700))
	must(t, os.Symlink("/etc/shadow", modules+"/link"))
	recipe := source.recipe()
	recipe.Files = []File{{Path: "/srv", Source: modules, Owner: "munge:9"}}
	recipe.OwnKernel = &OwnKernel{Image: tempFile(t, bzImage("0.9-mine")), Initrd: modules + "/run", Modules: dir + "/out"}
	result, err := Build(t.Context(), recipe, Options{})
	must(t, err)
	defer result.Close()
	if result.System.KernelVersion != "0.9-mine" || readText(result.archive, "lib/modules/0.9-mine/run") != "text" {
		t.Errorf("it boots %+v", result.System)
	}
	for path, want := range map[string]string{
		"opt/run": `0 755 7:9 [{"security.selinux" "exact_t\x00"}]`, "opt/link": "2 777 7:9 []", "opt/old": `0 0 0:0 [{"security.selinux" "kept_t\x00"}]`,
	} {
		if e, _ := result.archive.Lstat(path); fmt.Sprintf("%c %o %d:%d %q", e.Type, e.Mode, e.UID, e.GID, e.Xattrs) != want {
			t.Errorf("got %+v, want %s", e, want)
		}
	}
	recipe.OwnKernel.Modules = dir
	_, err = Build(t.Context(), recipe, Options{})
	wantError(t, err, "no modules of kernel 0.9-mine")
	recipe.OwnKernel.Image = recipe.Tarball
	_, err = Build(t.Context(), recipe, Options{})
	wantError(t, err, "not vmlinux")
}
