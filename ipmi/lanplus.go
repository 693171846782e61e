package ipmi

import (
	"context"
	"errors"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"
)

// lanplus is a bmclib provider that speaks IPMI 2.0 itself. bmclib's own runs ipmitool.
type lanplus struct {
	cfg    Config
	suite  types.CipherSuiteID // the last that worked, or zero
	client *client.Client      // between Open and Close
}

func (l *lanplus) PowerStateGet(ctx context.Context) (string, error) {
	status, err := l.client.GetChassisStatus(ctx)
	if err != nil {
		return "", l.failed("report the power state", err)
	}
	if status.PowerIsOn {
		return string(On), nil
	}
	return string(Off), nil
}

func (l *lanplus) PowerSet(ctx context.Context, state string) (bool, error) {
	control := chassis.ChassisControlPowerDown
	if State(state) == On {
		control = chassis.ChassisControlPowerUp
	}
	if _, err := l.client.ChassisControl(ctx, control); err != nil {
		return false, l.failed("turn the machine "+state, err)
	}
	return true, nil
}

func (l *lanplus) BootDeviceSet(ctx context.Context, dev string, persist, efi bool) (bool, error) {
	selector, _ := bootSelector(Device(dev))
	if err := l.client.SetBootDevice(ctx, selector, types.BIOSBootType(efi), persist); err != nil {
		return false, l.failed("set the boot device", err)
	}
	return true, nil
}

// watts follows DCMI 1.5, section 6.6.1.
func (l *lanplus) watts(ctx context.Context) (float64, error) {
	reading, err := l.client.GetDCMIPowerReading(ctx)
	if err != nil {
		if err = l.failed("report the power draw", err); !errors.Is(err, errBusy) && !errors.Is(err, ErrNoAnswer) {
			refusal, _ := errors.AsType[*types.ResponseError](err) // BMCs have various codes for that
			err = l.cfg.failf(ErrUnsupported, "seems to have no power meter (IPMI code %#x)", uint8(refusal.CompletionCode()))
		}
		return 0, err
	} else if !reading.PowerMeasurementActive {
		return 0, l.cfg.failf(ErrUnsupported, "has its power meter off; turn on DCMI's readings")
	}
	return float64(reading.CurrentPower), nil
}

func bootSelector(dev Device) (types.BootDeviceSelector, bool) {
	switch dev {
	case PXE:
		return types.BootDeviceSelectorForcePXE, true
	case Disk:
		return types.BootDeviceSelectorForceHardDrive, true
	}
	return 0, false
}

// Completion codes that pass with time (IPMI 2.0 table 5-2).
const (
	codeBusy         = 0xc0
	codeTimeout      = 0xc3
	codeInitializing = 0xd2
	codeWrongState   = 0xd5
)

// failed tells a refusal of action from silence.
func (l *lanplus) failed(action string, err error) error {
	refusal, ok := errors.AsType[*types.ResponseError](err)
	if !ok {
		return l.cfg.failf(ErrNoAnswer, "does not answer when asked to %s; try again, or reset the BMC (%v)", action, err)
	}
	switch refusal.CompletionCode() {
	case codeBusy, codeTimeout, codeInitializing, codeWrongState:
		err = errBusy
	}
	return l.cfg.failf(err, "refused to %s: %v", action, refusal)
}
