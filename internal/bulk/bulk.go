// Package bulk makes TLS connections that carry many records in one system call.
// crypto/tls makes a call for each 16 KiB, which costs more than encrypting them.
package bulk

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Listen returns a listener for an http.Server, which also needs ConnContext.
func Listen(address string, config *tls.Config) (net.Listener, error) {
	l, err := (&net.ListenConfig{Control: unpaced}).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return tls.NewListener(batchListener{l}, config), nil
}

// unpaced asks for CUBIC. BBR paces a connection by what it carried lately, and these take turns at a link.
func unpaced(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "cubic") })
}

type batchListener struct{ net.Listener }

func (l batchListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchConn{Conn: conn}, nil
}

type batchConn struct {
	net.Conn
	mu    sync.Mutex
	batch *[]byte // nil outside Write
}

func (c *batchConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch == nil {
		return c.Conn.Write(p)
	}
	*c.batch = append(*c.batch, p...)
	return len(p), nil
}

type connKey struct{}

// ConnContext is for the http.Server of Listen's listener.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn.(*tls.Conn).NetConn())
}

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, 320<<10)) }}

// Write sends part of a response at once, and in one piece.
func Write(w http.ResponseWriter, r *http.Request, data []byte) error {
	c := r.Context().Value(connKey{}).(*batchConn)
	batch := buffers.Get().(*[]byte)
	defer buffers.Put(batch)
	*batch = (*batch)[:0]
	c.mu.Lock()
	c.batch = batch
	c.mu.Unlock()
	_, err := w.Write(data)
	err = errors.Join(err, http.NewResponseController(w).Flush())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch = nil; err == nil {
		_, err = c.Conn.Write(*batch)
	}
	return err
}

// Transport returns a client's side, which notices within a minute that the other is gone.
func Transport(config *tls.Config) *http.Transport {
	dialer := &net.Dialer{
		Timeout:         3 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4},
	}
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return bufferedConn{conn, bufio.NewReaderSize(conn, 256<<10)}, nil
		},
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   30 * time.Second,
		ResponseHeaderTimeout: time.Minute,
		MaxIdleConnsPerHost:   32,
		IdleConnTimeout:       time.Minute,
	}
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
