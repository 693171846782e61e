package qemu

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

// machine is a node's power supply. Each boot is a new QEMU process, which
// is how the boot override and the firmware delay apply to a reboot too.
type machine struct {
	node   Node
	index  int
	dir    dir
	delay  time.Duration
	accel  func() []string
	serial *serialLine

	bootNet atomic.Bool // the one-time override

	control sync.Mutex // held to call the methods below
	cut     context.CancelFunc
	stopped chan struct{} // nil until first turned on
}

func (m *machine) isOn() bool {
	select {
	case <-m.stopped:
		return false
	default:
		return m.stopped != nil
	}
}

func (m *machine) powerOn() {
	if m.isOn() {
		return
	}
	ctx, cut := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	m.cut, m.stopped = cut, stopped
	bootNet := m.bootNet.Swap(false)
	go func() {
		defer close(stopped)
		defer cut()
		if err := m.run(ctx, bootNet); err != nil && ctx.Err() == nil {
			slog.Error("QEMU failed; see the console", "node", m.node.Name, "err", err)
		}
	}()
}

// powerOff kills QEMU. What the guest wrote is in the host's page cache by then.
func (m *machine) powerOff() {
	if m.isOn() {
		m.cut()
		<-m.stopped
	}
}

// run boots the machine until it powers itself off or ctx ends.
func (m *machine) run(ctx context.Context, bootNet bool) error {
	if m.node.Dead {
		<-ctx.Done()
		return nil
	}
	// The KVM trial must not hold up a power-off.
	chosen := make(chan []string, 1)
	go func() { chosen <- m.accel() }()
	var accel []string
	select {
	case accel = <-chosen:
	case <-ctx.Done():
		return nil
	}
	if m.node.Arm {
		accel = nil
	}
	for {
		select {
		case <-time.After(m.delay):
		case <-ctx.Done():
			return nil
		}
		reboot, err := m.boot(ctx, append(hardware(m.node, m.index, bootNet), accel...))
		if err != nil || !reboot {
			return err
		}
		bootNet = m.bootNet.Swap(false)
	}
}

// boot runs QEMU once, and reports whether the guest asked for a reboot.
func (m *machine) boot(ctx context.Context, args []string) (reboot bool, err error) {
	console, err := openLog(m.dir.console(m.node.Name))
	if err != nil {
		return false, err
	}
	defer func() { _ = console.Close() }()
	guest, done, err := m.serial.plugIn(console)
	if err != nil {
		return false, err
	}
	defer done()
	// Paused until the monitor listens, so that no event is missed.
	args = append(args, "-no-reboot", "-S", "-qmp", "stdio",
		"-chardev", "socket,id=console,fd=3", "-serial", "chardev:console")
	program := qemuProgram
	if m.node.Arm {
		program = "qemu-system-aarch64"
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = m.dir.node(m.node.Name), console, []*os.File{guest}
	commands, err := cmd.StdinPipe()
	if err != nil {
		return false, err
	}
	events, err := cmd.StdoutPipe()
	if err != nil {
		return false, err
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	// If this fails QEMU has exited, and Wait says how.
	_, _ = fmt.Fprintln(commands, `{"execute":"qmp_capabilities"} {"execute":"cont"}`)
	reason := shutdownReason(events)
	return reason == "guest-reset", cmd.Wait()
}

// shutdownReason reads QMP messages until QEMU exits.
func shutdownReason(qmp io.Reader) (reason string) {
	for decoder := json.NewDecoder(qmp); ; {
		var message struct {
			Event string
			Data  struct{ Reason string }
		}
		if decoder.Decode(&message) != nil {
			return reason
		}
		if message.Event == "SHUTDOWN" {
			reason = message.Data.Reason
		}
	}
}
