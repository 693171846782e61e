package hub_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/pxe"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/hub"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/swarm"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

type fixture struct {
	*hub.Hub
	site  *site.Site
	image *images.Manifest
	url   string
	pin   string
}

func start(t testing.TB) *fixture {
	dir := t.TempDir()
	file := filepath.Join(dir, "site.hcl")
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "password"), []byte("x"), 0o600), os.WriteFile(file, []byte(`
network "n" {
  interface = "eth0"
  subnet    = "192.0.2.0/24"
}
nodes "n[1-2]" {
  macs     = [["02:00:00:00:00:01", "02:00:00:00:01:01"], "02:00:00:00:00:02"]
  first_ip = "192.0.2.11"
  bmc {
    first_ip      = "127.0.1.1"
    username      = "admin"
    password_file = "password"
  }
}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	authority, store := must(pki.NewAuthority(newKey())), must(images.OpenStore(filepath.Join(dir, "store")))
	f := &fixture{site: must(site.Load(file)), pin: authority.Pin(), image: must(store.Import(t.Context(), bytes.NewReader(imagetest.System(t))))}
	f.Hub = hub.New(func() *site.Site { return f.site }, authority, store, map[string]netip.AddrPort{"n": netip.MustParseAddrPort("192.0.2.1:1")})
	server := httptest.NewUnstartedServer(f.Handler())
	_ = server.Listener.Close()
	server.Listener, server.Config.ConnContext = must(f.Listen("127.0.0.1:0")), bulk.ConnContext
	server.Start()
	t.Cleanup(server.Close)
	f.url = "https://" + server.Listener.Addr().String()
	return f
}

// offer returns the token that the node would boot with, if it is offered the kit.
func (f *fixture) offer(node string) string {
	n, _ := f.site.Node(node)
	m, _ := f.Booter(n.Network).Machine(n.MACs[0])
	if m.Boot == nil {
		return ""
	}
	return must(agentapi.ParseCmdline(append(m.Boot.Cmdline, "BOOTIF=01-02-00-00-00-00-01"))).Token
}

func (f *fixture) client(certs ...tls.Certificate) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: pki.PinnedConfig(f.pin, certs...), DisableKeepAlives: true}}
}

// enrol returns nil if the claim is refused.
func (f *fixture) enrol(token string, key ed25519.PrivateKey) *http.Client {
	claim := must(json.Marshal(agentapi.Enrolment{Token: token, PublicKey: key.Public().(ed25519.PublicKey)}))
	resp := must(f.client().Post(f.url+agentapi.PathEnrol, "", bytes.NewReader(claim)))
	defer resp.Body.Close()
	var granted agentapi.Credentials
	if json.NewDecoder(resp.Body).Decode(&granted) != nil {
		return nil
	}
	return f.client(tls.Certificate{Certificate: [][]byte{granted.Certificate}, PrivateKey: key})
}

func (f *fixture) get(c *http.Client, path string) (int, []byte) {
	return read(must(c.Get(f.url + path)))
}

func read(resp *http.Response) (int, []byte) {
	defer resp.Body.Close()
	return resp.StatusCode, must(io.ReadAll(resp.Body))
}

func TestATokenBuysOneCertificate(t *testing.T) {
	f := start(t)
	if f.offer("n1") != "" || f.enrol("", newKey()) != nil {
		t.Fatal("a node that is not expected was served")
	}
	boot := f.Expect("n1")
	token, key := f.offer("n1"), newKey()
	first := f.enrol(token, key)
	if first == nil || f.enrol(token, key) == nil || boot.AwaitAgent(t.Context()) != nil {
		t.Fatal("claiming a token twice with one key must be harmless")
	}
	if f.offer("n1") != "" {
		t.Error("the kit is still offered after enrolment")
	}
	if f.enrol(token, newKey()) != nil {
		t.Error("a second key got a certificate")
	}
	if err := boot.Ping(t.Context()); !errors.Is(err, hub.ErrTokenStolen) {
		t.Errorf("the boot went on: %v", err)
	}
	if status, _ := f.get(first, agentapi.PathTask+"?have=x"); status != http.StatusForbidden {
		t.Errorf("the first claimant is still served: %d", status)
	}
}

func TestACertificateEndsWithItsBoot(t *testing.T) {
	f := start(t)
	f.Expect("n1")
	token, key := f.offer("n1"), newKey()
	old := f.enrol(token, key)
	f.Expect("n1")
	if status, _ := f.get(old, agentapi.PathTask+"?have=x"); status != http.StatusForbidden || f.enrol(token, key) != nil {
		t.Errorf("an earlier boot is still served: %d", status)
	}
}

func TestChunksGoOnlyToTheNodeThatIsWritingThem(t *testing.T) {
	f := start(t)
	boot := f.Expect("n1")
	f.Expect("n2")
	writer, other := f.enrol(f.offer("n1"), newKey()), f.enrol(f.offer("n2"), newKey())
	ctx, cancel := context.WithCancel(t.Context())
	over := make(chan error)
	go func() {
		_, err := boot.Run(ctx, hub.Job{Task: agentapi.Task{Install: &agentapi.Install{}}, Image: f.image, Stall: time.Minute})
		over <- err
	}()
	var task agentapi.Task
	if _, body := f.get(writer, agentapi.PathTask); json.Unmarshal(body, &task) != nil {
		t.Fatalf("task: %s", body)
	}
	post := func(c *http.Client, path string) (int, []byte) {
		want := must(json.Marshal(swarm.Want{Chunks: []byte{1, 0, 0, 0, 0, 0, 0, 0}, Starved: true}))
		return read(must(c.Post(f.url+path+"?task="+task.ID, "", bytes.NewReader(want))))
	}
	_, stored := post(writer, agentapi.PathChunks)
	if _, err := f.image.Chunks[0].Verify(stored); err != nil {
		t.Error(err)
	}
	refused := func(who string, c *http.Client) {
		for _, path := range []string{agentapi.PathChunks, agentapi.PathNeighbours} {
			if status, _ := post(c, path); status == http.StatusOK {
				t.Errorf("%s got %s", who, path)
			}
		}
		if status, _ := f.get(c, agentapi.PathManifest+"?task="+task.ID); status == http.StatusOK {
			t.Errorf("%s got the manifest", who)
		}
	}
	refused("another node", other)
	refused("a stranger", f.client())
	cancel()
	if <-over == nil {
		t.Error("a cancelled task ended well")
	}
	refused("the node, after its task,", writer)
}

func TestAnAgentThatStallsIsGivenUp(t *testing.T) {
	_, err := start(t).Expect("n1").Run(t.Context(), hub.Job{Stall: time.Millisecond})
	if err == nil || !strings.Contains(err.Error(), "no progress") {
		t.Fatalf("got %v", err)
	}
}

func TestAgentsTalkOnlyToThePinnedServer(t *testing.T) {
	f := start(t)
	f.pin = must(pki.NewAuthority(newKey())).Pin()
	if _, err := f.client().Get(f.url); err == nil || !strings.Contains(err.Error(), "not the expected") {
		t.Fatalf("got %v", err)
	}
}

func TestAnyInterfaceMayBoot(t *testing.T) {
	f := start(t)
	n, _ := f.site.Node("n1")
	boot, booter := f.Expect("n1"), f.Booter(n.Network)
	booter.Saw(pxe.Event{MAC: n.MACs[1], Stage: pxe.StageDHCP})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if m, _ := booter.Machine(n.MACs[1]); m.Boot == nil || boot.AwaitDHCP(ended) != nil {
		t.Error("the second one is not taken for the node's")
	}
}
