package hub

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
)

// Listen returns the listener for Handler.
func (h *Hub) Listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return tls.NewListener(batchListener{l}, h.authority.ServerConfig()), nil
}

type batchListener struct{ net.Listener }

func (l batchListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchConn{Conn: conn}, nil
}

// batchConn can send many TLS records in one system call. crypto/tls makes one
// for each 16 KiB, which costs more than encrypting them.
type batchConn struct {
	net.Conn
	mu    sync.Mutex
	batch *[]byte // nil outside batched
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

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, 320<<10)) }}

// batched sends what write writes in one piece.
func (c *batchConn) batched(write func() error) error {
	batch := buffers.Get().(*[]byte)
	defer buffers.Put(batch)
	*batch = (*batch)[:0]
	c.mu.Lock()
	c.batch = batch
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch = nil; err == nil {
		_, err = c.Conn.Write(*batch)
	}
	return err
}

type connKey struct{}

// ConnContext is for the http.Server of Listen's listener.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn.(*tls.Conn).NetConn())
}
