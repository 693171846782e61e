package build

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	becomeNobodyEnv = "DEPLOYER_TEST_BECOME_NOBODY"
	nobody          = 65534
)

func TestWithoutRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user; the other tests are already running without root")
	}
	out, err := testAsNobody(t, "nobody:200000:65536\n", "^TestSteps")
	if err != nil || !strings.Contains(out, "PASS: TestStepsKeepTheSource") {
		t.Errorf("with subordinate ids: %v\n%s", err, out)
	}
	out, err = testAsNobody(t, "another:200000:65536\n", "^TestStepsKeepTheSource")
	if err == nil || !strings.Contains(out, "usermod --add-subuids") {
		t.Errorf("without subordinate ids: %v\n%s", err, out)
	}
}

// testAsNobody runs other tests in a mount namespace where ids is /etc/subuid and /etc/subgid.
func testAsNobody(t *testing.T, ids, tests string) (string, error) {
	dir := t.TempDir()
	program, err := os.ReadFile("/proc/self/exe")
	must(t, errors.Join(err,
		os.Chmod(filepath.Dir(dir), 0o755),
		os.Chown(dir, nobody, nobody),
		os.WriteFile(filepath.Join(dir, "ids"), []byte(ids), 0o644),
		os.WriteFile(filepath.Join(dir, "test"), program, 0o755),
	))
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run="+tests)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), becomeNobodyEnv+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // which Go also makes private
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// becomeNobody returns only if it fails.
func becomeNobody(dir string) error {
	if err := errors.Join(
		syscall.Mount(filepath.Join(dir, "ids"), "/etc/subuid", "", syscall.MS_BIND, ""),
		syscall.Mount(filepath.Join(dir, "ids"), "/etc/subgid", "", syscall.MS_BIND, ""),
		syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody),
	); err != nil {
		return err
	}
	return syscall.Exec(filepath.Join(dir, "test"), os.Args, []string{"PATH=/usr/bin:/bin", "TMPDIR=" + dir})
}
