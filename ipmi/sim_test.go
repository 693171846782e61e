package ipmi

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/types"
)

const password = "correct-horse"

const simConfig = `name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 00000000000000000000000000000001
endlan
chassis_control "sh ./chassis"
sol "tcp:%[3]s" 115200
user 2 true "admin" "%[2]s" admin 10 md5
user 3 true "operator" "%[2]s" operator 10 md5
`

// The chassis logs each command. It ignores one if there is a file "ignore-once", and all while there is "ignore".
// A file "slow" delays every answer.
const simChassis = `[ -e slow ] && sleep 1.2
case "$1 $2" in
"get power") echo "power:$(cat power)" ;;
"set boot") echo "boot $3" >>log ;;
"set power")
	echo "power $3" >>log
	if [ "$3" = 1 ] && [ -e ignore-once ]; then rm ignore-once; elif [ ! -e ignore ]; then echo "$3" >power; fi ;;
esac
`

// sim is ipmi_sim with a machine that is a few files.
type sim struct {
	t      *testing.T
	dir    string
	addr   netip.AddrPort
	serial net.Listener // ipmi_sim connects to it when the console is opened
}

func startSim(t *testing.T) *sim {
	t.Helper()
	free := listen(t)
	serial, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = serial.Close() })
	s := &sim{t: t, dir: t.TempDir(), addr: addrOf(free), serial: serial}
	must(t, free.Close())
	s.write("bmc.conf", fmt.Sprintf(simConfig, s.addr.Port(), password, serial.Addr()))
	s.write("bmc.cmd", "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n")
	s.write("chassis", simChassis)
	s.write("power", "0")
	s.write("log", "")
	cmd := exec.CommandContext(t.Context(), "ipmi_sim", "-c", "bmc.conf", "-f", "bmc.cmd", "-s", ".", "-n", "-p")
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; install the package openipmi", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	eventually(t, "ipmi_sim to answer", func() bool {
		_, err := New(config(s.addr)).Power(t.Context())
		return !errors.Is(err, ErrNoAnswer)
	})
	return s
}

func config(addr netip.AddrPort) Config {
	return Config{Addr: addr, Username: "admin", Password: func() (string, error) { return password, nil }}
}

func (s *sim) write(name, content string) {
	s.t.Helper()
	must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

// commands returns what the chassis was told, separated by commas.
func (s *sim) commands() string {
	s.t.Helper()
	log, err := os.ReadFile(filepath.Join(s.dir, "log"))
	must(s.t, err)
	return strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", ", ")
}

func (s *sim) wantCommands(want string) {
	s.t.Helper()
	if got := s.commands(); got != want {
		s.t.Errorf("the chassis was told %q, want %q", got, want)
	}
}

func (s *sim) wantNoSessions() {
	s.t.Helper()
	c, err := client.NewClient("127.0.0.1", int(s.addr.Port()), "admin", password)
	must(s.t, err)
	must(s.t, c.WithCipherSuiteID(types.CipherSuiteID3).Connect(s.t.Context()))
	info, err := c.GetCurrentSessionInfo(s.t.Context())
	must(s.t, errors.Join(err, c.Close(s.t.Context())))
	if left := int(info.CurrentActiveSessions) - 1; left != 0 {
		s.t.Errorf("%d sessions were left open", left)
	}
}

// tap stands between a client and a BMC. It records the authentication algorithm of each Open Session Request.
type tap struct {
	addr netip.AddrPort

	mu     sync.Mutex
	opened []types.AuthAlg
}

func startTap(t *testing.T, bmc netip.AddrPort, drop func(types.AuthAlg) bool) *tap {
	conn := listen(t)
	p := &tap{addr: addrOf(conn)}
	go func() {
		var console netip.AddrPort
		for buf := make([]byte, 1500); ; {
			n, from, err := conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			to := console
			if from != bmc {
				console, to = from, bmc
			}
			if n > 28 && buf[4] == byte(types.AuthTypeRMCPPlus) && buf[5] == byte(types.PayloadTypeRmcpOpenSessionRequest) {
				p.mu.Lock()
				p.opened = append(p.opened, types.AuthAlg(buf[28]))
				p.mu.Unlock()
				if drop != nil && drop(types.AuthAlg(buf[28])) {
					continue
				}
			}
			_, _ = conn.WriteToUDPAddrPort(buf[:n], to)
		}
	}()
	return p
}

// take returns the record and clears it.
func (p *tap) take() []types.AuthAlg {
	p.mu.Lock()
	defer p.mu.Unlock()
	opened := p.opened
	p.opened = nil
	return opened
}

func listen(t *testing.T) *net.UDPConn {
	t.Helper()
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func addrOf(conn *net.UDPConn) netip.AddrPort { return conn.LocalAddr().(*net.UDPAddr).AddrPort() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}
