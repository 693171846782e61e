package web_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/testenv/sim"
	"github.com/deployer-hpc/deployer/testenv/sim/simtest"
)

const html = `<img src=x onerror="document.title='ran'"><b>bold</b>`

func ok[T any](_ T, err error) error { return err }

func TestFollowingADeployment(t *testing.T) {
	s, ctx := simtest.Start(t, 4, "attempts = 1\ntimeouts {\n kexec = \"4s\"\n boot = \"4s\"\n}"), t.Context()
	alice := s.As("alice")
	image, err := alice.Upload(ctx, "", bytes.NewReader(imagetest.System(t, imagetest.Regular("<b>file", nil))))
	s.Check(err)
	s.Check(ok(alice.Register(ctx, api.Definition{Name: "tuned", Image: image.Digest, Description: html, Source: "# " + html, Parent: "site/tiny@1", Settings: environments.Settings{MTU: 1400}})))
	s.Active(alice.Reserve(ctx, api.ReserveRequest{Nodes: "node-[1-3]", Length: api.LengthOf(2 * time.Hour)}))
	s.Active(s.As("bob").Reserve(ctx, api.ReserveRequest{Nodes: "node-4", Length: api.LengthOf(5 * time.Hour)}))
	s.Check(ok(s.As("bob").Reserve(ctx, api.ReserveRequest{Nodes: "node-[1-2]", Start: time.Now().Add(3 * time.Hour), Length: api.LengthOf(4 * time.Hour)})))
	s.Nodes[1].Break(sim.Faults{KexecHangs: true})
	s.Nodes[2].Break(sim.Faults{Panics: true})
	console, err := alice.Console(ctx, "node-3")
	s.Check(err)
	s.Check(ok(io.WriteString(console, html+"\n"))) // which it echoes
	s.Check(ok(io.ReadFull(console, make([]byte, len(html)))))
	s.Check(console.Close())

	b := open(t, alice)
	b.sees("3 standby", "1 reserved")
	s.Check(ok(alice.Deploy(ctx, api.DeployRequest{Environment: "tuned", Nodes: "node-[1-3]"})))
	b.until(`document.querySelector('.grid [data-state=deploying]')`)
	b.visit("deployments/1", "running", "deployer cancel 1")
	b.sees("partial", "2 ready", "node-3: boot: the system was written", "Kernel panic - not syncing", html, "deployer deploy --retry 1")
	b.until(`document.querySelector('.track [data-state=kexec]')`)
	stayedText := func(picture string) {
		t.Helper()
		b.until(`!document.querySelector('main img, main b') && document.title !== 'ran'`)
		b.shoot(picture)
	}
	stayedText("deployment")
	b.visit("deployments", "Deployments\n", "1 failed")
	b.shoot("deployments")
	b.visit("reservations", "bob", "node-[1-3]", "deployer release 1")
	b.shoot("reservations")
	b.visit("environments", html, "site/tiny@1")
	b.until(`document.querySelector('.lineage ul a').text === 'alice/tuned@1'`)
	stayedText("environments")
	b.visit("environments/alice%2Ftuned@1", "/<b>file", "1400", "# "+html)
	stayedText("environment")
	b.visit("nodes/node-4", "reserved", "in no active reservation of alice's")

	// By keyboard, from the grid to the node that failed.
	b.visit("nodes", "2 deployed", "1 failed")
	b.shoot("nodes")
	b.run(chromedp.KeyEvent(strings.Repeat(kb.Tab, 5) + kb.ArrowRight + kb.ArrowRight + kb.Enter))
	b.sees("1 of 1 failed", "180.5 W", "cores", html)
	stayedText("node")
	const dark = `getComputedStyle(document.body).backgroundColor === 'rgb(20, 23, 28)'`
	b.until("!(" + dark + ")")
	b.run(chromedp.Click("#theme"))
	b.until(dark)
	b.visit("deployments/1", "Timeline")
	b.shoot("dark")
}

func TestTenThousandNodes(t *testing.T) {
	var macs strings.Builder
	for i := range 9999 {
		fmt.Fprintf(&macs, "\"02:00:00:01:%02x:%02x\",\n", i>>8, i&255)
	}
	s := simtest.Start(t, 1, `attempts = 1
power_on_rate = 100
timeouts { firmware = "3s" }
network "far" {
  through = "sim"
  subnet  = "198.19.0.0/16"
  gateway = "198.19.0.1"
}
nodes "far-[1-9999]" {
  macs     = [`+macs.String()+`]
  first_ip = "198.19.1.1"
  bmc {
    first_ip      = "127.1.0.1"
    username      = "admin"
    password_file = "password"
  }
}`)
	b := open(t, s.Client)
	b.until(`document.querySelectorAll('.grid a').length === 10000`)
	s.Check(ok(s.Client.Drain(t.Context(), "far-[9000-9200]", "a new switch")))
	s.Check(ok(s.Client.Deploy(t.Context(), api.DeployRequest{Environment: simtest.Environment, Nodes: "far-[1-8000],node-1"})))
	b.sees("201 drained", " failed")
	b.shoot("nodes-10000")
	b.run(chromedp.SendKeys("input", "far-910"))
	b.until(`document.querySelectorAll('.grid a:not([hidden])').length === 11`)
	b.visit("deployments/1", "The 50 of 8,001", "like it: firmware: no DHCP request")
	b.shoot("deployment-10000")
	b.visit("deployments", "Deployments\n", " power")
	b.shoot("deployments-10000")
	b.visit("nodes/far-9000", "a new switch", "deployer nodes resume -n far-9000")
	b.shoot("node-10000")
	b.visit("environments", "site/tiny@1")
	b.shoot("environments-10000")
	b.visit("environments/site%2Ftiny@1", "Digest")
	b.shoot("environment-10000")
}

// The relay is root's here, and anyone on the machine can reach it.
func TestASessionIsOnlyForLooking(t *testing.T) {
	s := simtest.Start(t, 1, "")
	url, code := relay(t, s.Client)
	call := func(want int, method, path, session, body string) string {
		t.Helper()
		r, _ := http.NewRequest(method, url+path, strings.NewReader(body))
		r.Header.Set("Authorization", "Bearer "+session)
		resp, err := http.DefaultClient.Do(r)
		s.Check(err)
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		if resp.StatusCode != want {
			t.Errorf("%s %s: %s, %.100s", method, path, resp.Status, text)
		}
		return string(text)
	}
	call(404, "GET", "/v1/info", "", "")
	call(404, "GET", "/web/../v1/info", "", "")
	call(404, "GET", "/web/%2e%2e/v1/info", "", "")
	call(401, "GET", "/web/v1/info", "", "")
	call(401, "GET", "/web/v1/info", code, "")
	session := call(200, "POST", "/web/login", "", code)
	call(401, "POST", "/web/login", "", code)
	call(401, "POST", "/web/login", "", session)
	call(200, "GET", "/web/v1/nodes", session, "")
	call(403, "GET", "/web/v1/backup", session, "")
	call(403, "GET", "/web/v1/nodes/node-1/ssh", session, "")
	call(405, "POST", "/web/v1/power", session, "{}")
	if spec := call(200, "GET", "/web/v1/openapi.json", "", ""); !strings.Contains(spec, `"text/event-stream"`) {
		t.Error("the OpenAPI document lacks the event stream")
	}

	url, code = relay(t, s.As("alice"))
	session = call(200, "POST", "/web/login", "", code)
	call(403, "GET", "/web/v1/nodes/node-1/console-log", session, "")
	s.Check(ok(s.Client.RevokeToken(t.Context(), 1)))
	call(401, "GET", "/web/v1/nodes", session, "")
}

func TestTheSitesOwnPort(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // for its certificate
	certified.Close()
	cert, dir := certified.TLS.Certificates[0], t.TempDir()
	key, _ := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(dir+"/pem", both, 0o600); err != nil {
		t.Fatal(err)
	}
	const block = "web {\n url = \"https://127.0.0.1:8645/\"\n listen = \":8645\"\n"
	s := simtest.Start(t, 1, block+fmt.Sprintf("cert_file = %[1]q\nkey_file = %[1]q\n}", dir+"/pem"))
	link, err := s.Client.WebLink(t.Context())
	if s.Check(err); link.URL != "https://127.0.0.1:8645/web/#login="+link.Code {
		t.Errorf("got %s", link.URL)
	}
	for url, want := range map[string]int{link.URL: 200, "https://127.0.0.1:8645/v1/info": 404} {
		resp, err := certified.Client().Get(url)
		if s.Check(err); resp.Body.Close() != nil || resp.StatusCode != want {
			t.Errorf("%s: %s", url, resp.Status)
		}
	}
	if err := s.Configure("", block+"}"); err == nil || !strings.Contains(err.Error(), "cert_file") {
		t.Errorf("a public port without TLS: %v", err)
	}
}
