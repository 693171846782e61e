package ipmi

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deployer-hpc/deployer/ipmi/redfishtest"
)

// The files of ipmi_sim's chassis are a machine for Redfish too, so that one suite serves both.
func (s *sim) chassis(args ...string) string {
	cmd := exec.Command("sh", append([]string{"./chassis"}, args...)...)
	cmd.Dir = s.dir
	out, _ := cmd.Output()
	return string(out)
}

func (s *sim) IsOn() bool { return s.chassis("get", "power") == "power:1\n" }
func (s *sim) SetPower(on bool) {
	s.chassis("set", "power", map[bool]string{true: "1", false: "0"}[on])
}
func (s *sim) BootOnce(network bool) {
	s.chassis("set", "boot", map[bool]string{true: "pxe", false: "default"}[network])
}

func serve(t *testing.T, handler http.Handler) (*httptest.Server, Config) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	cfg := config(netip.MustParseAddrPort(server.Listener.Addr().String()))
	cfg.Redfish = &Redfish{Trust: PinnedIn(t.TempDir())}
	return server, cfg
}

func startRedfish(t *testing.T, service *redfishtest.Service) (*sim, Config) {
	s := startSim(t)
	service.Machine, service.Username, service.Password = s, "admin", password
	_, cfg := serve(t, service)
	return s, cfg
}

// conform runs a test for each protocol.
func conform(t *testing.T, test func(*testing.T, *sim, Config)) {
	t.Parallel()
	t.Run("IPMI", func(t *testing.T) {
		s := startSim(t)
		test(t, s, config(s.addr))
	})
	t.Run("Redfish", func(t *testing.T) {
		s, cfg := startRedfish(t, &redfishtest.Service{})
		test(t, s, cfg)
	})
}

func TestAWrongPasswordIsFinal(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		cfg.Password = func() (string, error) { return "wrong-horse", nil }
		if err := New(cfg).On(t.Context()); !errors.Is(err, ErrAuth) || strings.Contains(err.Error(), "horse") {
			t.Errorf("got %v", err)
		}
		s.wantCommands("")
	})
}

func TestNoPowerMeter(t *testing.T) {
	conform(t, func(t *testing.T, _ *sim, cfg Config) {
		if watts, err := New(cfg).Watts(t.Context()); !errors.Is(err, ErrUnsupported) {
			t.Errorf("got %g, %v", watts, err)
		}
	})
}

func TestRedfishServicesDiffer(t *testing.T) {
	t.Parallel()
	for _, service := range []*redfishtest.Service{{Watts: 212.5, RefusesMode: true}, {Watts: 212.5, OldMeter: true, Twin: true}} {
		s, cfg := startRedfish(t, service)
		if service.Twin {
			if err := New(cfg).On(t.Context()); !strings.Contains(fmt.Sprint(err), `has the machines ["0" "1"]`) {
				t.Errorf("got %v", err)
			}
			cfg.Redfish.System = "1"
		}
		must(t, New(cfg).Boot(t.Context(), PXE))
		s.wantCommands("boot pxe, power 1")
		if watts, err := New(cfg).Watts(t.Context()); watts != 212.5 {
			t.Errorf("got %g, %v", watts, err)
		}
	}
}

func TestThePasswordGoesOnlyToATrustedBMC(t *testing.T) {
	t.Parallel()
	elsewhere, _ := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirection was followed") }))
	asked := 0
	server, cfg := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked++
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	}))
	dir := t.TempDir()
	authority, pin := filepath.Join(dir, "ca.pem"), filepath.Join(dir, cfg.Addr.String())
	try := func(trust Trust, trusted bool) {
		t.Helper()
		asked, cfg.Redfish.Trust = 0, trust
		if _, err := New(cfg).Power(t.Context()); err == nil || errors.Is(err, ErrCertificate) == trusted || asked > 0 != trusted {
			t.Errorf("%d requests, and %v", asked, err)
		}
	}
	try(PinnedIn(dir), true)
	try(PinnedIn(dir), true)
	must(t, os.WriteFile(pin, []byte("sha256:another"), 0o600))
	try(PinnedIn(dir), false)
	try(SignedBy("/etc/ssl/certs/ca-certificates.crt"), false)
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	try(SignedBy(authority), true)
}

// DMTF's own client vouches for the service that the other tests rely on.
func TestRedfishtoolAgrees(t *testing.T) {
	t.Parallel()
	s, cfg := startRedfish(t, &redfishtest.Service{})
	for _, command := range []string{"setBootOverride Once Pxe", "reset On"} {
		cmd := exec.Command("redfishtool", strings.Fields(fmt.Sprintf("-r %s -u admin -p %s -S Always Systems -1 %s", cfg.Addr, password, command))...)
		cmd.Env = []string{"no_proxy=*"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	s.wantCommands("boot pxe, power 1")
}
