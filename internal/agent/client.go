package agent

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/pki"
)

// client talks to the pinned server. It outlasts links that do not forward yet
// and restarts of the server: deadlines are the server's business.
type client struct {
	base string
	http *http.Client
	log  *slog.Logger
}

func newClient(p agentapi.Params, log *slog.Logger, certs ...tls.Certificate) *client {
	dialer := &net.Dialer{
		Timeout:         3 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4},
	}
	return &client{base: "https://" + p.Server.String(), log: log, http: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return bufferedConn{conn, bufio.NewReaderSize(conn, 256<<10)}, nil
		},
		TLSClientConfig:       pki.PinnedConfig(p.Pin, certs...),
		TLSHandshakeTimeout:   30 * time.Second,
		ResponseHeaderTimeout: 2 * agentapi.PollTime,
		MaxIdleConnsPerHost:   imaging.Workers() + 2,
		IdleConnTimeout:       time.Minute,
	}}}
}

// bufferedConn reads many TLS records in one system call.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// enrol makes this boot's key and returns a client that holds its certificate.
func enrol(ctx context.Context, p agentapi.Params, log *slog.Logger) (*client, time.Time, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	anonymous := newClient(p, log)
	defer anonymous.http.CloseIdleConnections()
	body, err := anonymous.post(ctx, agentapi.PathEnrol, agentapi.Enrolment{Token: p.Token, PublicKey: public})
	if err != nil {
		return nil, time.Time{}, err
	}
	var granted agentapi.Credentials
	if err := json.Unmarshal(body, &granted); err != nil {
		return nil, time.Time{}, err
	}
	return newClient(p, log, tls.Certificate{Certificate: [][]byte{granted.Certificate}, PrivateKey: key}), granted.Now, nil
}

// refusal is an answer from the server that asking again will not change.
type refusal string

func (r refusal) Error() string { return "the server says: " + string(r) }

// do repeats a request until the server answers it, and leaves the answer in out.
func (c *client) do(ctx context.Context, method, path string, body []byte, out *bytes.Buffer) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		out.Reset()
		err := c.once(ctx, method, path, body, out)
		if _, refused := errors.AsType[refusal](err); err == nil || refused || ctx.Err() != nil {
			return err
		}
		if pause == 800*time.Millisecond {
			c.log.Warn("cannot reach the server; still trying", "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

func (c *client) once(ctx context.Context, method, path string, body []byte, out *bytes.Buffer) error {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(out, resp.Body); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return refusal(bytes.TrimSpace(out.Bytes()))
	}
	return nil
}

func (c *client) post(ctx context.Context, path string, message any) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = c.do(ctx, http.MethodPost, path, body, &out)
	return out.Bytes(), err
}

func get[T any](ctx context.Context, c *client, path string) (*T, error) {
	var out bytes.Buffer
	if err := c.do(ctx, http.MethodGet, path, nil, &out); err != nil {
		return nil, err
	}
	value := new(T)
	return value, json.Unmarshal(out.Bytes(), value)
}

// serverSource fetches the chunks of one task's image.
type serverSource struct {
	*client
	task string
}

func (s serverSource) Fetch(ctx context.Context, first, count int, buf *bytes.Buffer) error {
	return s.do(ctx, http.MethodGet, fmt.Sprintf("%s?task=%s&first=%d&count=%d", agentapi.PathChunks, s.task, first, count), nil, buf)
}
