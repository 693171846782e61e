package rescue

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestWithOpenSSH(t *testing.T) {
	dir := t.TempDir()
	run := func(script string) string {
		cmd := exec.Command("sh", "-c", script+"; echo status $?")
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	run("for key in mine limited other; do ssh-keygen -qt ed25519 -N '' -f $key; done")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	hostKey, err := Start(listener, "/bin/sh", []string{run("cat mine.pub"), `command="true" ` + run("cat limited.pub")})
	if err != nil || os.WriteFile(dir+"/known", []byte("node "+hostKey), 0o600) != nil {
		t.Fatal(err)
	}
	ssh := fmt.Sprintf("ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o HostKeyAlias=node -o UserKnownHostsFile=known -p %d root@127.0.0.1 -i ", listener.Addr().(*net.TCPAddr).Port)
	for script, want := range map[string]string{
		"echo hello | " + ssh + "mine 'tr a-z A-Z; exit 7'": "HELLO\nstatus 7",
		"echo 'tty; exit' | " + ssh + "mine -tt":            "/dev/pts/",
		ssh + "other true":                                  "Permission denied",
		ssh + "limited true":                                "Permission denied",
	} {
		if got := run(script); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}
