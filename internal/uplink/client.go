package uplink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/swarm"
)

// Client talks to the pinned server. It outlasts links that do not forward yet
// and restarts of the server: deadlines are the server's business.
type Client struct {
	base string
	http *http.Client
	log  *slog.Logger
}

// Transport makes the connections. A node's is Direct.
type Transport func(*tls.Config) http.RoundTripper

// Direct is the network.
func Direct(config *tls.Config) http.RoundTripper { return bulk.Transport(config) }

func newClient(p agentapi.Params, transport Transport, log *slog.Logger, certs ...tls.Certificate) *Client {
	return &Client{base: "https://" + p.Server.String(), log: log, http: &http.Client{Transport: transport(pki.PinnedConfig(p.Pin, certs...))}}
}

// Enrol makes this boot's key and returns a client that holds its certificate.
func Enrol(ctx context.Context, p agentapi.Params, transport Transport, log *slog.Logger) (*Client, time.Time, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	anonymous := newClient(p, transport, log)
	defer anonymous.http.CloseIdleConnections()
	body, err := anonymous.post(ctx, agentapi.PathEnrol, agentapi.Enrolment{Token: p.Token, PublicKey: public})
	if err != nil {
		return nil, time.Time{}, err
	}
	var granted agentapi.Credentials
	if err := json.Unmarshal(body, &granted); err != nil {
		return nil, time.Time{}, err
	}
	return newClient(p, transport, log, tls.Certificate{Certificate: [][]byte{granted.Certificate}, PrivateKey: key}), granted.Now, nil
}

// refusal is an answer from the server that asking again will not change.
type refusal string

func (r refusal) Error() string { return "the server says: " + string(r) }

// persist repeats try until the server answers it.
func (c *Client) persist(ctx context.Context, try func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := try()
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

// open posts a message, or without one gets the path.
func (c *Client) open(ctx context.Context, path string, message []byte) (*http.Response, error) {
	method := http.MethodGet
	if message != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(message))
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		return resp, err
	}
	defer resp.Body.Close()
	reason, err := io.ReadAll(resp.Body)
	return nil, cmp.Or(err, error(refusal(bytes.TrimSpace(reason))))
}

func (c *Client) call(ctx context.Context, path string, message []byte) (answer []byte, _ error) {
	err := c.persist(ctx, func() error {
		resp, err := c.open(ctx, path, message)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err = io.ReadAll(resp.Body)
		return err
	})
	return answer, err
}

func (c *Client) post(ctx context.Context, path string, message any) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	return c.call(ctx, path, body)
}

// Get fetches a message.
func Get[T any](ctx context.Context, c *Client, path string) (*T, error) {
	answer, err := c.call(ctx, path, nil)
	if err != nil {
		return nil, err
	}
	value := new(T)
	return value, json.Unmarshal(answer, value)
}

// Tracker returns the swarm.Server of one task.
func (c *Client) Tracker(task string) swarm.Server { return tracker{c, task} }

type tracker struct {
	*Client
	task string
}

func (t tracker) Hello(ctx context.Context, hello swarm.Hello) (found []swarm.Neighbour, _ error) {
	answer, err := t.post(ctx, agentapi.PathNeighbours+"?task="+t.task, hello)
	if err == nil {
		err = json.Unmarshal(answer, &found)
	}
	return found, err
}

func (t tracker) Want(ctx context.Context, want swarm.Want) (resp *http.Response, _ error) {
	message, err := json.Marshal(want)
	if err != nil {
		return nil, err
	}
	err = t.persist(ctx, func() (err error) {
		resp, err = t.open(ctx, agentapi.PathChunks+"?task="+t.task, message)
		return err
	})
	return resp, err
}
