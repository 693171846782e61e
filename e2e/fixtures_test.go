//go:build vm

package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/deployer-hpc/deployer/images/build/cache"
)

func (s *site) shell(script string) {
	s.t.Helper()
	s.expect(0, s.command("bash", "-ec", script))
}

// bootstrap has mmdebstrap, and nothing of deployer's, write a tar of Debian 13 to the working directory.
func (s *site) bootstrap(file string, args ...string) {
	s.t.Helper()
	f, err := cache.New(filepath.Join(s.cache(), "deployer"), "e2e", 24*time.Hour).Open(s.t.Context(), args, false, func(w io.Writer) error {
		cmd := exec.Command("mmdebstrap", append(args, "--quiet", "--format=tar", "trixie", "-", "http://deb.debian.org/debian")...)
		cmd.Stdout, cmd.Stderr = w, os.Stderr
		return cmd.Run()
	})
	s.check(err)
	defer f.Close()
	s.shell("cp " + f.Name() + " " + file)
}

// cloudKernel unpacks Debian's small kernel as `make install modules_install` would leave one: bzImage, and lib/modules in kernel/usr.
func (s *site) cloudKernel() (version string) {
	s.bootstrap("kernel.tar", "--variant=extract", "--include=linux-image-cloud-amd64")
	s.shell("mkdir kernel; tar -C kernel -xf kernel.tar ./boot ./usr/lib/modules; cp kernel/boot/vmlinuz-* bzImage")
	return strings.TrimSpace(s.expect(0, s.command("ls", "kernel/usr/lib/modules")).stdout)
}

// push returns the reference of an image with the given tars as layers, in a registry on loopback.
func (s *site) push(tars ...string) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	s.t.Cleanup(server.Close)
	image := empty.Image
	for _, file := range tars {
		layer, err := tarball.LayerFromFile(filepath.Join(s.work, file))
		s.check(err)
		image, err = mutate.AppendLayers(image, layer)
		s.check(err)
	}
	tag, err := name.NewTag(server.Listener.Addr().String() + "/test/base:latest")
	s.check(err)
	s.check(remote.Write(tag, image))
	return tag.String()
}

// The packages put their files where those of Enterprise Linux do. Only the kernel is real.
const rpmSpec = `Name: kernel
Version: 1
Release: 1
Summary: Debian's cloud kernel
License: GPL-2.0-only
AutoReqProv: no
%global __os_install_post %{nil}
%global _binary_payload w0.ufdio
%description
%install
mkdir -p %{buildroot}/usr/lib %{buildroot}/usr/lib64/openmpi/bin
cp -r %{work}/kernel/usr/lib/modules %{buildroot}/usr/lib/
cp %{work}/bzImage $(echo %{buildroot}/usr/lib/modules/*)/vmlinuz
cp /bin/echo %{buildroot}/usr/lib64/openmpi/bin/mpirun
%files
/usr/lib/modules/*

%package -n openmpi
Summary: A stand-in
AutoReqProv: no
Provides: openmpi-devel grubby
%description -n openmpi
%files -n openmpi
/usr/lib64/openmpi
`

// enterpriseStyle returns a container image of Debian that has Enterprise Linux's tools, no apt and no kernel, and an RPM repository.
func (s *site) enterpriseStyle() string {
	s.bootstrap("style.tar", "--variant=minbase", "--include=dnf,dracut,network-manager,selinux-policy-default,policycoreutils,"+
		"systemd-sysv,udev,dbus,libpam-systemd,openssh-server,iproute2,iputils-ping,kmod,e2fsprogs,zstd")
	repository := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(s.work, "rpms"))))
	s.t.Cleanup(repository.Close)
	s.write("kernel.spec", rpmSpec)
	s.write("test.repo", "[test]\nname=test\ngpgcheck=0\nproxy=_none_\nbaseurl="+repository.URL+"\n")
	s.shell(`rpmbuild --quiet -bb -D "work $PWD" -D "_topdir $PWD/rpmbuild" -D "_rpmdir $PWD/rpms" kernel.spec; createrepo_c -q rpms
		install -D test.repo top/etc/yum.repos.d/test.repo
		install -D /dev/null top/usr/bin/.wh.apt-get
		install -Dm 644 <(printf 'SELINUX=enforcing\nSELINUXTYPE=default\n') top/etc/selinux/config
		tar -C top -cf top.tar etc usr`)
	return s.push("style.tar", "top.tar")
}
