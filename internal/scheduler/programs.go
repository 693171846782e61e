package scheduler

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const programTimeout = time.Minute

var systemDirs = []string{"/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/bin"}

// programs runs a scheduler's own programs, without help from the environment.
type programs struct {
	dirs, env []string
}

// newPrograms looks in Options.BinDir, or else in dirs and the usual places.
func newPrograms(o Options, dirs []string, env ...string) programs {
	p := programs{dirs: slices.Concat(dirs, systemDirs)}
	if o.BinDir != "" {
		p.dirs = []string{o.BinDir}
	}
	// Times are printed, and parsed, in UTC, where no hour occurs twice.
	fixed := []string{"LC_ALL=C", "TZ=UTC"}
	p.env = slices.Concat([]string{"PATH=" + strings.Join(systemDirs, ":")}, o.Env, env, fixed)
	return p
}

// run returns a program's standard output.
func (p programs) run(ctx context.Context, name string, args ...string) ([]byte, error) {
	path, err := p.find(name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = p.env, "/", time.Second
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("%s: %w: %.300q; check that the scheduler is up and that this runs as its account",
			name, err, strings.TrimSpace(stderr.String()+stdout.String()))
	}
	return stdout.Bytes(), nil
}

// do runs a program for its effect.
func (p programs) do(ctx context.Context, name string, args ...string) error {
	_, err := p.run(ctx, name, args...)
	return err
}

func (p programs) find(name string) (string, error) {
	for _, dir := range p.dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("no %s that this account may run in %s; run as the scheduler's account, or give --bin-dir",
		name, strings.Join(p.dirs, ", "))
}

// unreadable describes output that could not be parsed.
func unreadable(program string, err error) error {
	return fmt.Errorf("reading the output of %s: %w; check that this version of the scheduler is supported", program, err)
}

// plainXML replaces the bytes that XML may forbid. Schedulers copy them from
// users' text, and one job's name must not make the whole listing unreadable.
func plainXML(out []byte) *xml.Decoder {
	out = bytes.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r > 0xfffd && r < 0x10000 {
			return '?'
		}
		return r
	}, bytes.ToValidUTF8(out, []byte("?")))
	return xml.NewDecoder(bytes.NewReader(out))
}
