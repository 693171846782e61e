package chaos

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/system"
	"github.com/deployer-hpc/deployer/internal/uplink"
	"github.com/deployer-hpc/deployer/ipmi"
	"github.com/deployer-hpc/deployer/pxe"
)

type fault int

const (
	healthy fault = iota
	bmcHangs
	bmcLies // it says off, and leaves the machine on
	bootOrderIgnored
	diskFails
	kexecHangs
	linkLossy
	linkDown
	faultCount
)

// world is the machines, and what is really on them. It fails the test when a holder's content meets another's.
type world struct {
	t  *testing.T
	wg sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	nodes   []*node
	server  *server // nil while it is down
	fuse    int     // contacts with the server until it is killed
	killed  chan *server
	wasUp   map[string]time.Time // first, by "node deployment"
	tally   *tally
	history []string
}

type node struct {
	*site.Node
	fault fault
	power context.Context // of this boot; nil while off
	halt  func()
	// disk and memory say whose content is there, by the comment of their key.
	disk, memory string
	installed    *installation // on the disk, and whole
	up           bool
}

type installation struct{ deployment, hostKey string }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// note needs the lock.
func (w *world) note(format string, args ...any) {
	w.history = append(w.history, time.Now().Format(time.TimeOnly)+" "+fmt.Sprintf(format, args...))
}

func (w *world) upTo(limit time.Duration) (d time.Duration) {
	w.locked(func() { d = time.Duration(w.random.Int64N(int64(limit))) })
	return d
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// alive counts a contact with a server, which may be its last. It needs the lock.
func (w *world) alive(s *server) bool {
	if s != nil && w.server == s {
		if w.fuse--; w.fuse == 0 {
			w.server = nil
			w.note("the server is killed")
			w.killed <- s
		}
	}
	return s != nil && w.server == s
}

// reach does something to a node for a server. A server that is killed, before or after, hears nothing more.
func (w *world) reach(ctx context.Context, s *server, do func() error) (err error) {
	var heard bool
	w.locked(func() {
		if w.alive(s) {
			err = do()
			heard = w.alive(s)
		}
	})
	if !heard || errors.Is(err, errSilence) {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	return err
}

var errSilence = errors.New("silence")

// start replaces whatever runs on a node. It needs the lock.
func (w *world) start(n *node, run func(context.Context)) {
	n.cut()
	ctx, halt := context.WithCancel(context.Background())
	n.power, n.halt = ctx, halt
	w.wg.Go(func() { run(ctx) })
}

func (n *node) cut() {
	if n.power != nil {
		n.halt()
	}
	n.power, n.up = nil, false
}

// on changes a node, unless this boot of it is over.
func (w *world) on(ctx context.Context, do func()) {
	w.locked(func() {
		if ctx.Err() == nil {
			do()
		}
	})
}

func (w *world) bootDisk(ctx context.Context, n *node) {
	w.on(ctx, func() { n.memory = cmp.Or(n.memory, n.disk) })
	_ = sleep(ctx, w.upTo(5*time.Second))
	w.on(ctx, func() {
		if n.up = n.installed != nil; n.up {
			key := n.Name + " " + n.installed.deployment
			w.wasUp[key] = cmp.Or(w.wasUp[key], time.Now())
		}
	})
}

func (w *world) firmware(ctx context.Context, n *node, device ipmi.Device) {
	_ = sleep(ctx, w.upTo(time.Minute))
	var cmdline []string
	w.on(ctx, func() {
		if s := w.server; device == ipmi.PXE && n.fault != bootOrderIgnored && n.fault != linkDown && w.alive(s) {
			booter := s.hub.Booter(n.Network)
			if offer, _ := booter.Machine(n.MACs[0]); offer.Boot != nil {
				booter.Saw(pxe.Event{MAC: n.MACs[0], Stage: pxe.StageDHCP})
				booter.Saw(pxe.Event{MAC: n.MACs[0], Stage: pxe.StageInitrd})
				cmdline = append(offer.Boot.Cmdline, "BOOTIF="+n.MACs[0].String())
			}
		}
	})
	if cmdline == nil {
		w.bootDisk(ctx, n)
	} else {
		w.runAgent(ctx, n, cmdline)
	}
}

func (w *world) runAgent(ctx context.Context, n *node, cmdline []string) {
	_ = sleep(ctx, w.upTo(10*time.Second))
	client, _, err := uplink.Enrol(ctx, must(agentapi.ParseCmdline(cmdline)), func(c *tls.Config) http.RoundTripper {
		l := link{w, n, &tls.ConnectionState{}}
		for _, cert := range c.Certificates {
			l.state.VerifiedChains = [][]*x509.Certificate{{must(x509.ParseCertificate(cert.Certificate[0]))}}
		}
		return l
	}, slog.New(slog.DiscardHandler))
	if err == nil {
		_ = client.Serve(ctx, agent{w, n, ctx})
	}
}

// link takes an agent's requests to the server, and may lose them or their answers.
type link struct {
	w     *world
	n     *node
	state *tls.ConnectionState
}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	var s *server
	passes := func() (ok bool) {
		l.w.locked(func() {
			s = cmp.Or(s, l.w.server)
			ok = l.n.fault != linkDown && (l.n.fault != linkLossy || l.w.random.IntN(20) > 0) && l.w.alive(s)
		})
		return ok && r.Context().Err() == nil
	}
	if passes() {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()
		answer, request := httptest.NewRecorder(), r.WithContext(ctx)
		request.TLS = l.state
		if s.agents.ServeHTTP(answer, request); passes() {
			return answer.Result(), nil
		}
	}
	return nil, cmp.Or(sleep(r.Context(), 3*time.Second), errSilence)
}

type agent struct {
	*world
	n    *node
	boot context.Context
}

func (a agent) Kexec() {
	a.on(a.boot, func() {
		hangs := a.n.fault == kexecHangs
		a.start(a.n, func(ctx context.Context) {
			if !hangs {
				a.bootDisk(ctx, a.n)
			}
		})
	})
}

func (a agent) Work(ctx context.Context, task *agentapi.Task, p *uplink.Progress) (report agentapi.Report, err error) {
	n := a.n
	switch {
	case task.Inspect != nil:
		report.Hardware = &agentapi.Hardware{BootMAC: n.MACs[0].String(), Revision: agentapi.Revision, Arch: "x86-64-v3",
			Disks: []agentapi.Disk{{Name: "sda", Size: 8 << 30, Serial: n.Name}}}
	case task.Erase != nil:
		p.Method.Store(new("zeros"))
		err = a.onDisk(ctx, func() {
			if n.memory != "" {
				a.t.Errorf("%s: an agent that %s may control is asked to erase", n.Name, n.memory)
			}
		}, func() {
			a.tally.erases++
			n.disk = ""
			a.note("%s is erased", n.Name)
		})
	case task.Install != nil:
		in, holder := task.Install.System, ""
		if last := strings.Fields(in.AuthorizedKeys[len(in.AuthorizedKeys)-1]); last[2] != "deployer-cluster" {
			holder = last[2]
		}
		key, _, _ := pki.NewKey()
		report.HostKey = pki.AuthorizedKey(key)
		err = a.onDisk(ctx, func() {
			if n.disk != "" && n.disk != holder || n.memory != "" && n.memory != holder {
				a.t.Errorf("%s: written for %q, with %q on its disk and %q in its memory", n.Name, holder, n.disk, n.memory)
			}
			n.disk, n.memory = holder, holder
			a.note("%s is written for %q by deployment %s", n.Name, holder, in.Deployment)
		}, func() { n.installed = &installation{in.Deployment, report.HostKey} })
	}
	return report, err
}

// onDisk does work that takes time, and may fail or be cut short.
func (a agent) onDisk(ctx context.Context, begin, finish func()) error {
	a.on(ctx, func() {
		begin()
		a.n.installed = nil
	})
	_ = sleep(ctx, a.upTo(8*time.Second))
	err := errors.New("input/output error")
	a.on(ctx, func() {
		if a.n.fault != diskFails {
			err = nil
			finish()
		}
	})
	return err
}

// bmc and systems are the nodes as one run of the server reaches them.
type bmc struct {
	deploy.BMC
	*world
	s *server
	n *node
}

func (b bmc) do(ctx context.Context, do func()) error {
	return b.reach(ctx, b.s, func() error {
		if b.n.fault == bmcHangs {
			return errSilence
		} else if b.n.fault != bmcLies {
			do()
		}
		return nil
	})
}

func (b bmc) Off(ctx context.Context) error {
	return b.do(ctx, func() {
		b.n.cut()
		b.n.memory = ""
	})
}

func (b bmc) Boot(ctx context.Context, device ipmi.Device) error {
	return b.do(ctx, func() {
		b.n.memory = ""
		b.start(b.n, func(ctx context.Context) { b.firmware(ctx, b.n, device) })
	})
}

func (b bmc) Cycle(ctx context.Context) error { return b.Boot(ctx, ipmi.Disk) }
func (b bmc) On(ctx context.Context) error    { return b.Cycle(ctx) }

func (bmc) Console(ctx context.Context, _ <-chan []byte, _ io.Writer) error {
	<-ctx.Done()
	return ctx.Err()
}

type systems struct {
	deploy.Systems
	*world
	s *server
}

func (systems) AuthorizedKey() string { return "server" }

func (y systems) Run(ctx context.Context, host remote.Host, command string, stdin []byte) (out []byte, _ error) {
	n := y.nodes[host.Addr.As4()[3]-1]
	err := y.reach(ctx, y.s, func() error {
		switch {
		case !n.up || n.fault == linkDown || n.installed.hostKey != host.Key:
			return errRefused
		case command == "cat "+system.DeploymentFile:
			out = []byte(n.installed.deployment)
		case command == deploy.WarmCommand:
			y.start(n, func(ctx context.Context) { y.runAgent(ctx, n, strings.Fields(string(stdin))) })
		}
		return nil
	})
	if errors.Is(err, errRefused) {
		_ = sleep(ctx, 2*time.Second)
	}
	return out, err
}

var errRefused = errors.New("connection refused")
