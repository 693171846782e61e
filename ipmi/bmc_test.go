package ipmi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"
)

func TestPowerChanges(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		if cfg.Redfish == nil {
			cfg.Username = "operator"
		}
		b := New(cfg)
		for i, step := range []struct {
			do   func(context.Context) error
			want State
		}{{b.Off, Off}, {b.On, On}, {b.On, On}, {b.Cycle, On}, {b.Off, Off}, {b.Cycle, On}} {
			must(t, step.do(t.Context()))
			if got, err := b.Power(t.Context()); got != step.want {
				t.Fatalf("after step %d: %q, %v; want %q", i, got, err, step.want)
			}
		}
		s.wantCommands("power 1, power 0, power 1, power 0, power 1")
		s.wantNoSessions()
	})
}

func TestBootSetsTheDeviceBeforeEachPowerOn(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		s.write("power", "1")
		s.write("ignore-once", "")
		b := New(cfg)
		must(t, b.Boot(t.Context(), PXE))
		must(t, b.Boot(t.Context(), Disk))
		if err := b.Boot(t.Context(), "floppy"); err == nil {
			t.Error("an unknown device was accepted")
		}
		s.wantCommands("power 0, boot pxe, power 1, boot pxe, power 1, power 0, boot default, power 1")
	})
}

func TestOperationsDoNotInterleave(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		s.write("power", "1")
		b := New(cfg)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				if err := b.Boot(t.Context(), PXE); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		s.wantCommands(strings.Repeat(", power 0, boot pxe, power 1", 4)[2:])
	})
}

func TestSlowBMCGetsEachCommandOnce(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		s.write("slow", "")
		must(t, New(cfg).Boot(t.Context(), PXE))
		s.wantCommands("boot pxe, power 1")
	})
}

func TestMachineThatStaysOff(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		s.write("ignore", "")
		b := New(cfg)
		b.settle = 200 * time.Millisecond
		if err := b.On(t.Context()); err == nil || !strings.Contains(err.Error(), "did not turn the machine on") {
			t.Errorf("got %v", err)
		}
	})
}

func TestCancellation(t *testing.T) {
	conform(t, func(t *testing.T, s *sim, cfg Config) {
		s.write("ignore", "")
		b := New(cfg)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stuck := make(chan error, 1)
		go func() { stuck <- b.On(ctx) }()
		eventually(t, "the command", func() bool { return s.commands() != "" })

		brief, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer stop()
		if _, err := b.Power(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("waiting for a turn: %v", err)
		}
		cancel()
		if err := <-stuck; !errors.Is(err, context.Canceled) {
			t.Errorf("polling: %v", err)
		}
		s.wantNoSessions()
	})
}

func TestWrongCredentials(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ user, password, want string }{
		{"admin", "wrong-horse", `rejected user "admin"`},
		{"nobody", password, `rejected user "nobody"`},
		{"admin", password + "-battery-staple", `cannot accept user "admin"`},
	} {
		t.Run(c.want, func(t *testing.T) {
			s := startSim(t)
			err := New(Config{Addr: s.addr, Username: c.user, Password: func() (string, error) { return c.password, nil }}).On(t.Context())
			if !errors.Is(err, ErrAuth) || !strings.HasPrefix(err.Error(), fmt.Sprintf("BMC %s %s", s.addr, c.want)) {
				t.Fatalf("got %v", err)
			}
			if strings.Contains(err.Error(), "horse") {
				t.Errorf("the password is in %q", err)
			}
			s.wantCommands("")
			s.wantNoSessions()
		})
	}
}

func TestUnreadablePassword(t *testing.T) {
	t.Parallel()
	cfg := config(addrOf(listen(t)))
	cfg.Password = func() (string, error) { return "", fs.ErrNotExist }
	if _, err := New(cfg).Power(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestSilence(t *testing.T) {
	t.Parallel()
	addr := addrOf(listen(t))
	start := time.Now()
	_, err := New(config(addr)).Power(t.Context())
	if !errors.Is(err, ErrNoAnswer) || errors.Is(err, ErrAuth) || !strings.HasPrefix(err.Error(), "BMC "+addr.String()+" does not answer") {
		t.Errorf("got %v", err)
	}
	if took := time.Since(start); took > 15*time.Second {
		t.Errorf("took %s", took)
	}
}

// The authentication algorithms tell the suites apart on the wire.
const (
	suite3  types.AuthAlg = 1
	suite17 types.AuthAlg = 3
)

func TestRemembersTheCipherSuite(t *testing.T) {
	t.Parallel()
	for name, drop := range map[string]func(types.AuthAlg) bool{
		"17 refused": nil,
		"17 ignored": func(a types.AuthAlg) bool { return a == suite17 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startTap(t, startSim(t).addr, drop)
			b := New(config(p.addr))
			for _, want := range [][]types.AuthAlg{{suite17, suite3}, {suite3}} {
				_, err := b.Power(t.Context())
				must(t, err)
				if got := slices.Compact(p.take()); !slices.Equal(got, want) {
					t.Errorf("tried %v, want %v", got, want)
				}
			}
		})
	}
}

func TestNamedCipherSuite(t *testing.T) {
	t.Parallel()
	cfg := config(startSim(t).addr)
	for suite, want := range map[int]string{3: "<nil>", 17: "takes none of the cipher suites [17]", 259: "unknown cipher suite 259"} {
		cfg.CipherSuite = suite
		if _, err := New(cfg).Power(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("suite %d: got %v, want %s", suite, err, want)
		}
	}
}
