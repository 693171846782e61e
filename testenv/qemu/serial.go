package qemu

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// serialLine takes a node's console to its BMC. Like a wire it outlasts each
// QEMU process: ipmi_sim would need 10 s to connect again, and miss an early panic.
type serialLine struct {
	bmc   atomic.Pointer[net.TCPConn]
	guest atomic.Pointer[os.File]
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
			go l.takeKeys(conn)
		}
	}()
	return l, nil
}

func (l *serialLine) takeKeys(bmc io.Reader) {
	for buf := make([]byte, 256); ; {
		n, err := bmc.Read(buf)
		if err != nil {
			return
		}
		_, _ = l.guest.Load().Write(buf[:n]) // which fails while the machine is off
	}
}

// plugIn returns the end of the line for one QEMU process. done waits until log has all that it wrote.
func (l *serialLine) plugIn(log io.Writer) (guest *os.File, done func(), _ error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	guest, near := os.NewFile(uintptr(ends[0]), "serial"), os.NewFile(uintptr(ends[1]), "serial")
	l.guest.Store(near)
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(io.MultiWriter(log, l), near) })
	return guest, func() {
		_ = guest.Close()
		wg.Wait()
		_ = near.Close()
	}, nil
}

// Write drops what the BMC does not take.
func (l *serialLine) Write(p []byte) (int, error) {
	if conn := l.bmc.Load(); conn != nil {
		_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = conn.Write(p)
	}
	return len(p), nil
}
