package secrets

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
)

func TestInImage(t *testing.T) {
	block, err := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), "")
	if err != nil {
		t.Fatal(err)
	}
	key := string(pem.EncodeToMemory(block))
	var files []imagetest.File
	want := map[string]string{}
	for _, f := range [][3]string{
		{"root/.ssh/id", key, "a private key"},
		{"root/crlf", strings.ReplaceAll(key, "\n", "\r\n"), "a private key"},
		{"root/account.json", fmt.Sprintf("%q", key), "a private key"},
		{"root/.bashrc", "export T=ghp_" + strings.Repeat("a1", 18), "a GitHub token"},
		{"root/.netrc", "machine a", "credentials"},
		{"etc/shadow", "root:*:1\nme:$y$salt$hash:1\n", "a password's hash"},
		{"etc/environment", "http_proxy=http://me:hunter22@proxy.example.org\n", "a password in a URL"},
		{"home/me/.ssh/authorized_keys", "ssh-ed25519 AAAA\n", "keys that can log in"},
		{"etc/gshadow", "root:*::\n", ""},
		{"etc/wgetrc", "# http://user:password@proxy.example.org\n", ""},
		{"root/parser.py", `if line == "-----BEGIN PRIVATE KEY-----": high = ghp_`, ""},
		{"usr/lib/python3/test/key.pem", key, ""},
	} {
		if files = append(files, imagetest.Regular(f[0], []byte(f[1]))); f[2] != "" {
			want["/"+f[0]] = f[2]
		}
	}
	store, err := images.OpenStore(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m, err := store.Import(t.Context(), bytes.NewReader(imagetest.System(t, files...)))
	if err != nil {
		t.Fatal(err)
	}
	image, err := store.Open(m.Digest)
	if err != nil {
		t.Fatal(err)
	}
	found, err := InImage(t.Context(), image)
	got := map[string]string{}
	for _, f := range found {
		got[f.Where] = f.What
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}
