// Package ipmi controls a machine's power and boot device through its BMC, by IPMI or Redfish.
//
// A BMC that accepts a command has promised nothing, so every change of power
// is read back. The boot device cannot be: only the machine's DHCP request
// proves that it took.
package ipmi

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/bmc-toolbox/bmclib/v2/bmc"
)

// State is a machine's power state.
type State string

// The power states.
const (
	On  State = "on"
	Off State = "off"
)

// Device is what a machine boots from.
type Device string

// The boot devices, by bmclib's names.
const (
	PXE  Device = "pxe"
	Disk Device = "disk"
)

// Config says how to reach one BMC.
type Config struct {
	Addr     netip.AddrPort
	Username string
	// Password is called at each login, so a changed password needs no restart.
	Password func() (string, error)
	// CipherSuite is the only RMCP+ suite to use. Zero tries 17, then 3.
	CipherSuite int
	// LegacyBoot asks for a BIOS boot. Otherwise Boot asks for UEFI.
	LegacyBoot bool
	// Redfish, if set, is spoken in place of IPMI. The console is still IPMI's, on its usual port.
	Redfish *Redfish
}

// Redfish is what that protocol needs besides.
type Redfish struct {
	Trust  Trust
	System string // the machine's ID, if the BMC has several
}

const (
	pollInterval = 50 * time.Millisecond
	// A power supply takes a second or two to report good. Repeating sooner only adds load.
	repeatInterval = 2 * time.Second
	settleTimeout  = time.Minute
)

// provider is what a protocol must offer. bmclib's client, which would try each of its protocols in turn, is left out.
type provider interface {
	bmc.Opener
	bmc.Closer
	bmc.PowerStateGetter
	bmc.PowerSetter
	bmc.BootDeviceSetter
	watts(context.Context) (float64, error)
}

// BMC is one machine's management controller. It is safe for concurrent use
// and runs one operation at a time, each in a session of its own.
type BMC struct {
	cfg    Config
	turn   chan struct{} // held during an operation
	lan    *lanplus
	speaks provider
	settle time.Duration
}

// New returns a BMC without contacting it. Keep it: it remembers the cipher suite.
func New(cfg Config) *BMC {
	b := &BMC{cfg: cfg, turn: make(chan struct{}, 1), lan: &lanplus{cfg: cfg}, settle: settleTimeout}
	if b.speaks = b.lan; cfg.Redfish != nil {
		b.speaks, b.lan.cfg.Addr = &redfish{cfg: cfg}, netip.AddrPortFrom(cfg.Addr.Addr(), defaultPort)
	}
	return b
}

// Power returns the machine's power state.
func (b *BMC) Power(ctx context.Context) (State, error) {
	var state string
	err := b.session(ctx, func(c provider) (err error) {
		state, err = c.PowerStateGet(ctx)
		return err
	})
	return State(state), err
}

// Watts returns what the machine draws now.
func (b *BMC) Watts(ctx context.Context) (watts float64, err error) {
	err = b.session(ctx, func(c provider) (err error) {
		watts, err = c.watts(ctx)
		return err
	})
	return watts, err
}

// On returns once the BMC reports the machine on.
func (b *BMC) On(ctx context.Context) error {
	return b.session(ctx, func(c provider) error { return b.reach(ctx, c, On, "") })
}

// Off cuts the power and returns once the BMC reports the machine off.
func (b *BMC) Off(ctx context.Context) error {
	return b.session(ctx, func(c provider) error { return b.reach(ctx, c, Off, "") })
}

// Cycle turns the machine off, if it is on, and then on.
func (b *BMC) Cycle(ctx context.Context) error {
	return b.restart(ctx, "")
}

// Boot is Cycle with dev as the boot device, for this boot only.
func (b *BMC) Boot(ctx context.Context, dev Device) error {
	if _, ok := bootSelector(dev); !ok {
		return fmt.Errorf("unknown boot device %q; use %q or %q", dev, PXE, Disk)
	}
	return b.restart(ctx, dev)
}

// restart avoids IPMI's own "cycle": BMCs refuse it while the machine is off,
// and it gives no proof that the machine ever was.
func (b *BMC) restart(ctx context.Context, dev Device) error {
	return b.session(ctx, func(c provider) error {
		if err := b.reach(ctx, c, Off, ""); err != nil {
			return err
		}
		return b.reach(ctx, c, On, dev)
	})
}

// reach polls until the machine is in state want. It repeats the command,
// because BMCs ignore or refuse "on" while they are still turning off.
func (b *BMC) reach(ctx context.Context, c provider, want State, dev Device) error {
	deadline := time.Now().Add(b.settle)
	var sent time.Time
	var refusal error
	for first := true; ; first = false {
		state, err := c.PowerStateGet(ctx)
		switch {
		case errors.Is(err, errBusy):
			refusal = err
		case err != nil:
			return err
		// Someone else may have turned it on already, without our boot device.
		case State(state) == want && dev != "" && sent.IsZero():
			return b.cfg.failf(nil, "reports that something else turned the machine on; try again")
		case State(state) == want:
			return nil
		case time.Since(sent) >= repeatInterval:
			sent = time.Now()
			if refusal = b.command(ctx, c, want, dev); refusal != nil && !errors.Is(refusal, errBusy) {
				return refusal
			}
		}
		if time.Now().After(deadline) {
			if refusal != nil {
				return refusal
			}
			return b.cfg.failf(nil, "did not turn the machine %s within %s; check its power supply and event log", want, b.settle)
		}
		if first {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// command sets the boot device anew each time, since the BMC forgets it after
// 60 s without a power-on (IPMI 2.0 section 28.12, boot flags).
func (b *BMC) command(ctx context.Context, c provider, want State, dev Device) error {
	if dev != "" {
		if _, err := c.BootDeviceSet(ctx, string(dev), false, !b.cfg.LegacyBoot); err != nil {
			return err
		}
	}
	_, err := c.PowerSet(ctx, string(want))
	return err
}

// session waits for its turn, logs in, runs op and logs out.
func (b *BMC) session(ctx context.Context, op func(provider) error) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return b.explain(ctx, ctx.Err())
	}
	c := b.speaks
	if err := c.Open(ctx); err != nil {
		return b.explain(ctx, err)
	}
	// Some BMCs have only 8 session slots, so log out whatever became of ctx.
	// A lost logout does not undo the operation, and the session expires.
	defer func() { _ = c.Close(context.WithoutCancel(ctx)) }()
	return b.explain(ctx, op(c))
}

// explain names the BMC in an error that does not yet.
func (b *BMC) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return b.cfg.failf(ctx.Err(), "was given up on: %v", context.Cause(ctx))
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return b.cfg.failf(err, "failed: %v", err)
}
