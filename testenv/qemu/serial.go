package qemu

import (
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// serialLine takes a node's console to its BMC. Like a wire it outlasts each
// QEMU process: ipmi_sim would need 10 s to connect again, and miss an early panic.
type serialLine struct {
	bmc atomic.Pointer[net.TCPConn]
}

func serialAddr(i int) netip.AddrPort { return netip.AddrPortFrom(bmcAddr(i).Addr(), 9003) }

func newSerialLine(i int) (*serialLine, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(serialAddr(i)))
	if err != nil {
		return nil, err
	}
	l := &serialLine{}
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			if old := l.bmc.Swap(conn); old != nil {
				_ = old.Close()
			}
		}
	}()
	return l, nil
}

// Write drops what the BMC does not take.
func (l *serialLine) Write(p []byte) (int, error) {
	if conn := l.bmc.Load(); conn != nil {
		_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = conn.Write(p)
	}
	return len(p), nil
}
