package build

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/mholt/archives"

	"github.com/deployer-hpc/deployer/images/mirror"
	"github.com/deployer-hpc/deployer/images/tree"
)

func TestCompressedTarballs(t *testing.T) {
	watchTemp(t)
	source := bootable(t)
	want := buildImage(t, source.recipe()).digest
	for _, format := range []archives.Compression{archives.Gz{}, archives.Bz2{}, archives.Xz{}, archives.Zstd{}} {
		var b bytes.Buffer
		w, err := format.OpenWriter(&b)
		must(t, err)
		_, err = source.WriteTo(w)
		must(t, err)
		must(t, w.Close())
		if got := buildImage(t, Recipe{Tarball: tempFile(t, b.Bytes())}).digest; got != want {
			t.Errorf("%s: got %s, want %s", format.Extension(), got, want)
		}
		_, err = Build(t.Context(), Recipe{Tarball: tempFile(t, b.Bytes()[:b.Len()-3])}, Options{})
		wantError(t, err, "root.tar")
	}
}

func TestBadRecipes(t *testing.T) {
	watchTemp(t)
	noSSH := bootable(t)
	noSSH.Remove("usr/sbin/sshd")
	for want, recipe := range map[string]Recipe{
		"exactly one source":  {},
		"MVAPICH":             {Debian: "trixie", MPI: "mvapich"},
		"unknown MPI stack":   {Debian: "trixie", MPI: "lam"},
		"not a package name":  {Debian: "trixie", Packages: []string{"gcc make"}},
		"of a Debian suite":   {Debian: "--help"},
		"`tarball` path":      {Tarball: "/no/such.tar"},
		"not a regular file":  {Tarball: t.TempDir()},
		"not a tar":           {Tarball: tempFile(t, []byte("<html>Not Found</html>"))},
		"no /usr/bin/apt-get": {Tarball: bootable(t).recipe().Tarball, MPI: "mpich"},
		"no /bin/sh":          bootable(t).recipe("true"),
		"openssh-server":      noSSH.recipe(),
	} {
		_, err := Build(t.Context(), recipe, Options{})
		wantError(t, err, want)
	}
}

func TestUnknownSuiteShowsAptsLines(t *testing.T) {
	watchTemp(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("no_proxy", "127.0.0.1")
	_, err := Build(t.Context(), Recipe{Debian: "trixy"}, Options{Mirrors: mirror.Set{Debian: server.URL, DebianSecurity: server.URL}, CacheDir: t.TempDir()})
	wantError(t, err, "installing Debian trixy", "E: The repository '"+server.URL+" trixy Release' does not have a Release file")
}

func TestPackagesOnATarball(t *testing.T) {
	watchTemp(t)
	source := withShell(t)
	source.file("usr/bin/dpkg", "")
	source.file("usr/bin/apt-get", "#!/bin/sh\necho \"$@\" >> /calls; /usr/sbin/policy-rc.d || echo $? > /policy\n"+
		"mkdir -p /var/lib/apt/lists; touch /var/lib/apt/lists/Packages\n")
	recipe := source.recipe("echo step >> /calls")
	recipe.Packages, recipe.Kernel, recipe.MPI = []string{"gcc"}, "linux-rt", "mpich"
	built := buildImage(t, recipe)
	if !strings.HasSuffix(built.content["calls"], " -- gcc linux-rt mpich libmpich-dev\nclean\nstep\n") || built.content["policy"] != "101\n" {
		t.Errorf("apt-get ran as\n%swith service policy %q", built.content["calls"], built.content["policy"])
	}
	for name, e := range built.entries {
		if _, old := source.Lstat(name); !old && e.Type != tree.Dir && name != "calls" && name != "policy" {
			t.Errorf("%s stayed in the image", name)
		}
	}
}

func TestKey(t *testing.T) {
	key := func(r Recipe) string {
		p, err := Resolve(t.Context(), r, Options{})
		must(t, err)
		p.Close()
		return p.Key
	}
	a := tempFile(t, []byte("a"))
	if key(Recipe{Tarball: a}) != key(Recipe{Tarball: tempFile(t, []byte("a"))}) {
		t.Error("the tarball's path changes the key")
	}
	seen := map[string]bool{}
	for _, r := range []Recipe{
		{Tarball: a}, {Tarball: tempFile(t, []byte("b"))}, {Debian: "a"}, {Debian: "b"}, {Debian: "a", Kernel: "k"}, {Debian: "a", MPI: "mpich"},
		{Debian: "a", Packages: []string{"k"}}, {Debian: "a", Run: []string{"k l"}}, {Debian: "a", Run: []string{"k", "l"}},
	} {
		if seen[key(r)] {
			t.Errorf("%+v has another recipe's key", r)
		}
		seen[key(r)] = true
	}
	must(t, os.Remove(a))
	_, err := Resolve(t.Context(), Recipe{Tarball: a}, Options{})
	wantError(t, err, a, "does not exist")
}
