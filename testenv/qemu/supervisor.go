package qemu

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/testenv/netns"
)

// supervisor owns the lab's processes. It never stops them on its way out: the kernel does.
type supervisor struct {
	server   *server
	machines map[string]*machine
}

// supervise is PID 1 of the lab. It says that it is ready by a byte on its standard output.
func supervise(d dir) error {
	go func() {
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			os.Exit(1) // Up's caller died
		}
	}()
	if err := netns.Prepare(); err != nil {
		return err
	}
	if err := d.hold(); err != nil {
		return err
	}
	cfg, err := d.readConfig()
	if err != nil {
		return err
	}
	if err := makeNetwork(cfg); err != nil {
		return fmt.Errorf("making the lab's network: %w", err)
	}
	listener, err := net.Listen("unix", d.controlSocket())
	if err != nil {
		return err
	}
	if err := os.Chmod(d.controlSocket(), 0o600); err != nil {
		return err
	}

	accel := sync.OnceValue(func() []string { return accelerator(filepath.Join(cfg.KitDir, "kernel")) })
	go accel() // while the server starts
	s := &supervisor{server: &server{cfg: cfg}, machines: map[string]*machine{}}
	for i, n := range cfg.Nodes {
		serial, err := newSerialLine(i)
		if err != nil {
			return err
		}
		s.machines[n.Name] = &machine{node: n, index: i, dir: d, delay: cfg.FirmwareDelay, accel: accel, serial: serial}
		if n.Redfish {
			if err := startRedfish(s.machines[n.Name]); err != nil {
				return err
			}
		}
	}
	failed := make(chan error, 1)
	go func() { failed <- answer(listener, s.handle) }()

	var bmcs errgroup.Group
	bmcs.SetLimit(8)
	for i := range cfg.Nodes {
		bmcs.Go(func() error { return startBMC(cfg, i) })
	}
	if err := bmcs.Wait(); err != nil {
		return err
	}
	if _, err := fmt.Println(); err != nil {
		return err
	}
	return <-failed
}

func (s *supervisor) handle(req request) (response, error) {
	switch req.Op {
	case opStartServer:
		return response{}, s.server.start()
	case opCheckServer:
		return response{}, s.server.check()
	case opStopServer:
		return response{}, s.server.stop()
	case opKillServer:
		s.server.kill()
		return response{}, nil
	}
	m, ok := s.machines[req.Node]
	if !ok {
		return response{}, fmt.Errorf("the lab has no node %q", req.Node)
	}
	m.control.Lock()
	defer m.control.Unlock()
	switch req.Op {
	case opStatus:
	case opPowerOn:
		m.powerOn()
	case opPowerOff:
		m.powerOff()
	case opPowerCycle:
		m.powerOff()
		m.bootNet.Store(false)
		m.powerOn()
	case opReset:
		if m.isOn() {
			m.powerOff()
			m.powerOn()
		}
	case opBootNet, opBootDisk:
		m.bootNet.Store(req.Op == opBootNet)
	default:
		return response{}, errors.New("the lab was started by another version of deployer; restart it")
	}
	return response{On: m.isOn(), BootNet: m.bootNet.Load()}, nil
}
