package bootkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/deployer-hpc/deployer/images/build/apt"
	"github.com/deployer-hpc/deployer/images/build/tail"
)

const suite = "trixie"

// packages leaves out the firmware of switches and SmartNICs (Netronome, Cavium,
// Mellanox Spectrum) and of NetXen cards, which is large and also in their flash.
var packages = []string{
	"kmod", "ipxe", "grub-common",
	"firmware-bnx2", "firmware-bnx2x", "firmware-intel-misc", "firmware-linux-free",
	"firmware-misc-nonfree", "firmware-myricom", "firmware-qlogic", "firmware-realtek",
}

// unpacked is a directory of packages that were extracted, but not installed.
type unpacked struct {
	dir string
	log io.Writer
	platform
}

func (u unpacked) path(name string) string { return filepath.Join(u.dir, name) }

func (u unpacked) read(name string) ([]byte, error) { return os.ReadFile(u.path(name)) }

// extract runs none of the packages' scripts, so it needs neither root nor namespaces.
func (u unpacked) extract(ctx context.Context, spec apt.Bootstrap) error {
	if err := apt.CheckTools(); err != nil {
		return err
	}
	argv, err := spec.Command(u.dir, "--mode=chrootless", "--variant=extract",
		"--skip=check/chrootless", "--skip=essential/unlink", "--skip=cleanup/apt")
	if err != nil {
		return err
	}
	config, err := apt.Config(ctx)
	if err != nil {
		return err
	}
	configFile := u.path(apt.ConfigPath)
	if err := errors.Join(os.MkdirAll(filepath.Dir(configFile), 0o755), os.WriteFile(configFile, config, 0o600)); err != nil {
		return err
	}
	if err := u.run(ctx, nil, argv...); err != nil {
		return fmt.Errorf("fetching the boot kit's packages: %w", err)
	}
	return nil
}

// versions lists the packages, from the names of their files: NAME_VERSION_ARCH.deb.
func (u unpacked) versions() ([]byte, error) {
	debs, err := os.ReadDir(u.path("var/cache/apt/archives"))
	var text []byte
	for _, deb := range debs {
		name, _ := url.PathUnescape(deb.Name()) // apt escapes an epoch's colon
		if fields := strings.Split(name, "_"); len(fields) == 3 {
			text = fmt.Appendln(text, fields[0], fields[1])
		}
	}
	return text, err
}

// tool returns the output of one of the packages' own programs. It runs on their
// libraries, which may be newer than the host's.
func (u unpacked) tool(ctx context.Context, program string, args ...string) ([]byte, error) {
	libs := u.path("usr/lib/x86_64-linux-gnu")
	loader := []string{filepath.Join(libs, "ld-linux-x86-64.so.2"), "--library-path", libs, u.path(program)}
	var out bytes.Buffer
	if err := u.run(ctx, &out, append(loader, args...)...); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(program), err)
	}
	return out.Bytes(), nil
}

// run sends standard output to the log if stdout is nil.
func (u unpacked) run(ctx context.Context, stdout io.Writer, argv ...string) error {
	var last tail.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(apt.Env(), "TMPDIR="+filepath.Dir(u.dir))
	cmd.Stdout, cmd.Stderr = stdout, io.MultiWriter(&last, u.log)
	if stdout == nil {
		cmd.Stdout = cmd.Stderr
	}
	// mmdebstrap's children must stop too, before their directory is removed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return last.Explain(err)
	}
	return nil
}
