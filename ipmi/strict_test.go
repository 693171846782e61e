package ipmi

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/handlers"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"
	"github.com/bougou/go-ipmi/pkg/types"
)

// startStrict starts go-ipmi's BMC, for what ipmi_sim lacks: it takes only
// cipher suite 17, enforces privileges, keeps the boot flags and can refuse.
// Its machine answers the first power commands with refusals.
func startStrict(t *testing.T, limit bmc.PrivilegeLevel, refusals ...types.CompletionCode) (netip.AddrPort, *mock.Chassis) {
	t.Helper()
	hardware := mock.New()
	machine := hardware.Chassis().(*mock.Chassis)
	machine.SetPowerHook = func(on bool) (err error) {
		if len(refusals) > 0 {
			err, refusals = refusals[0], refusals[1:]
			return err
		}
		machine.On = on
		return nil
	}
	b := bmc.New(bmc.DeviceInfo{IPMIVersion: 0x20}, [16]byte{1}, hardware,
		bmc.WithCipherSuites([]types.CipherSuiteID{types.CipherSuiteID17}))
	user, err := b.Users.Add(2, "admin")
	must(t, err)
	user.SetPassword([]byte(password))
	user.Enabled = true
	user.ChannelAccess[1] = bmc.UserChannelAccess{MaxPrivilege: limit, Enabled: true}
	conn := listen(t)
	commands := handlers.NewRegistry()
	handlers.RegisterAllHandlers(commands)
	commands.RegisterFunc(types.CommandGetDCMIPowerReading, func(context.Context, *handlers.HandlerContext, []byte) ([]byte, types.CompletionCode, error) {
		return []byte{0xdc, 0x2c, 0x01, 17: 0x40}, 0, nil // 300 W, and the meter is on
	})
	go func() {
		_ = server.NewServer(b, udp.Wrap(conn), server.WithHandlerRegistry(commands)).Serve(t.Context())
	}()
	return addrOf(conn), machine
}

func TestBootFlags(t *testing.T) {
	t.Parallel()
	for legacy, want := range map[bool]types.BIOSBootType{false: types.BIOSBootTypeEFI, true: types.BIOSBootTypeLegacy} {
		addr, machine := startStrict(t, bmc.PrivilegeLevelOperator)
		cfg := config(addr)
		cfg.LegacyBoot = legacy
		must(t, New(cfg).Boot(t.Context(), PXE))
		flags, err := machine.GetBootFlags(t.Context())
		must(t, err)
		if !flags.BootFlagsValid || flags.Persist || flags.BIOSBootType != want || flags.BootDeviceSelector != types.BootDeviceSelectorForcePXE {
			t.Errorf("LegacyBoot %t: got %+v", legacy, flags)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	addr, _ := startStrict(t, bmc.PrivilegeLevelOperator, types.CodeUnspecifiedError, codeWrongState)
	b := New(config(addr))
	if err := b.On(t.Context()); err == nil || !strings.Contains(err.Error(), "refused to turn the machine on") {
		t.Errorf("a lasting refusal: got %v", err)
	}
	if err := b.On(t.Context()); err != nil {
		t.Errorf("a passing refusal: got %v", err)
	}
}

func TestAccountThatMayOnlyLook(t *testing.T) {
	t.Parallel()
	addr, _ := startStrict(t, bmc.PrivilegeLevelUser)
	if err := New(config(addr)).On(t.Context()); !errors.Is(err, ErrAuth) || !strings.Contains(err.Error(), "as an operator") {
		t.Errorf("got %v", err)
	}
}

func TestWatts(t *testing.T) {
	t.Parallel()
	addr, _ := startStrict(t, bmc.PrivilegeLevelOperator)
	if watts, err := New(config(addr)).Watts(t.Context()); watts != 300 {
		t.Errorf("got %g, %v", watts, err)
	}
}
