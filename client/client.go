// Package client calls the server's HTTP API.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
)

// ErrUnreachable marks a request that got no answer.
var ErrUnreachable = errors.New("cannot reach the server")

// Client talks to one server. Its errors have the fault.Kind that the server gave them.
type Client struct {
	address  string
	base     string
	secret   string // of the token, if it is remote
	http     *http.Client
	unusable error // what every call fails with
}

// New returns a client of the server at a Unix socket.
func New(socket string) *Client {
	return &Client{address: socket, base: "http://deployer", http: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

func (c *Client) send(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	if c.unusable != nil {
		return nil, c.unusable
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+"/v1"+path, body)
	if err != nil {
		return nil, err
	}
	req.Header = header
	if c.secret != "" {
		header.Set("Authorization", "Bearer "+c.secret)
	}
	resp, err := c.http.Do(req)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%w at %s (%w); is `deployer serve` running?", ErrUnreachable, c.address, failed.Err)
	}
	if resp.StatusCode < 400 {
		return resp, nil
	}
	defer resp.Body.Close()
	problem := struct { // RFC 9457
		Detail string
		Errors []struct{ Message, Location string }
	}{Detail: resp.Status}
	_ = json.NewDecoder(resp.Body).Decode(&problem)
	parts := []string{problem.Detail}
	for _, e := range problem.Errors {
		parts = append(parts, e.Location+": "+e.Message)
	}
	kind := fault.Kind(resp.StatusCode)
	switch resp.StatusCode {
	case http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge:
		kind = fault.Invalid
	case http.StatusUnauthorized:
		kind = fault.Forbidden
	}
	return nil, kind.Wrap(errors.New(strings.Join(parts, "; ")))
}

func receive[T any](resp *http.Response, err error) (T, error) {
	var value T
	if err != nil {
		return value, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&value); err != nil {
		return value, fmt.Errorf("%w: its answer broke off: %w", ErrUnreachable, err)
	}
	return value, nil
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	return receive[T](c.send(ctx, http.MethodGet, path+"?"+query.Encode(), http.Header{}, nil))
}

func post[T, Request any](ctx context.Context, c *Client, path string, request Request) (T, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return receive[T](nil, err)
	}
	return receive[T](c.send(ctx, http.MethodPost, path, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(body)))
}

// Patiently sits out a restart of the server, which deployments and reservations survive.
func Patiently[T any](ctx context.Context, fetch func() (T, error)) (T, error) {
	for start := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		value, err := fetch()
		if !errors.Is(err, ErrUnreachable) || time.Since(start) > 2*time.Minute || ctx.Err() != nil {
			return value, err
		}
	}
}
