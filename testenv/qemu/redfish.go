package qemu

import (
	"net"
	"net/http/httptest"
	"net/netip"

	"github.com/deployer-hpc/deployer/ipmi/redfishtest"
)

// startRedfish gives a machine a second way to be switched. Its meter is make-believe.
func startRedfish(m *machine) error {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(bmcAddr(m.index).Addr(), 443).String())
	if err != nil {
		return err
	}
	server := httptest.NewUnstartedServer(&redfishtest.Service{Machine: switched{m}, Username: bmcUser, Password: bmcPassword, Watts: 100})
	_ = server.Listener.Close()
	server.Listener = listener
	server.StartTLS()
	return nil
}

type switched struct{ *machine }

func (s switched) BootOnce(network bool) { s.bootNet.Store(network) }

func (s switched) IsOn() bool {
	s.control.Lock()
	defer s.control.Unlock()
	return s.isOn()
}

func (s switched) SetPower(on bool) {
	s.control.Lock()
	defer s.control.Unlock()
	if on {
		s.powerOn()
	} else {
		s.powerOff()
	}
}
