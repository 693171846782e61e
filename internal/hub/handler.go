package hub

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/fair"
	"github.com/deployer-hpc/deployer/internal/pki"
)

const maxMessage = 1 << 20

// Listen returns the listener for Handler.
func (h *Hub) Listen(address string) (net.Listener, error) {
	// A handshake takes a millisecond of a core. Hundreds at once would hold up everything else.
	config, pace := h.authority.ServerConfig(), fair.NewPacer[string](200*runtime.GOMAXPROCS(0))
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, pace.Wait(hello.Context(), fair.ByAddress(hello.Conn))
	}
	return bulk.Listen(address, config)
}

// Handler serves agents. It needs Listen and bulk.ConnContext.
func (h *Hub) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+agentapi.PathEnrol, handler(h.enrol))
	mux.Handle("GET "+agentapi.PathTask, h.certified(serveTask))
	mux.Handle("POST "+agentapi.PathReport, h.certified(takeReport))
	mux.Handle("GET "+agentapi.PathManifest, h.certified(serveManifest))
	mux.Handle("POST "+agentapi.PathChunks, h.certified(serveChunks))
	mux.Handle("POST "+agentapi.PathNeighbours, h.certified(serveNeighbours))
	return http.MaxBytesHandler(mux, maxMessage)
}

type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		http.Error(w, err.Error(), int(fault.KindOf(err)))
	}
}

func (h *Hub) certified(serve func(*Boot, http.ResponseWriter, *http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		node, id, ok := pki.Peer(r.TLS)
		b := h.Current(node)
		if !ok || b == nil || b.ID != id {
			return fault.Forbidden.Wrap(errEnded)
		}
		if err := b.await(r.Context(), func() bool { return true }); err != nil {
			return fault.Forbidden.Wrap(err)
		}
		return serve(b, w, r)
	}
}

func (h *Hub) enrol(w http.ResponseWriter, r *http.Request) error {
	var claim agentapi.Enrolment
	if err := json.NewDecoder(r.Body).Decode(&claim); err != nil || len(claim.PublicKey) != ed25519.PublicKeySize {
		return fault.Invalid.Errorf("malformed enrolment")
	}
	h.mu.Lock()
	b := h.byToken[claim.Token]
	h.mu.Unlock()
	if b == nil {
		return fault.Forbidden.Errorf("no node is expected with this token")
	}
	if err := b.enrol(claim.PublicKey); err != nil {
		return fault.Forbidden.Wrap(err)
	}
	cert, err := h.authority.Issue(b.node, b.ID, claim.PublicKey)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(agentapi.Credentials{Certificate: cert, Now: time.Now()})
}

func serveTask(b *Boot, w http.ResponseWriter, r *http.Request) error {
	have := r.URL.Query().Get("have")
	b.update(func() {
		b.polls++
		b.taken = b.taken || have == b.job.Task.ID
	})
	defer b.update(func() {
		b.polls--
		b.lastPoll = time.Now()
	})
	ctx, cancel := context.WithTimeout(r.Context(), agentapi.PollTime)
	defer cancel()
	var task agentapi.Task
	err := b.await(ctx, func() bool {
		task = b.job.Task
		return task.ID != have
	})
	if err != nil && ctx.Err() == nil {
		return fault.Forbidden.Wrap(err)
	}
	return json.NewEncoder(w).Encode(task)
}

var errTaskOver = fault.Conflict.Wrap(errors.New("that task is over"))

func takeReport(b *Boot, w http.ResponseWriter, r *http.Request) (err error) {
	var report agentapi.Report
	if err := json.NewDecoder(r.Body).Decode(&report); err != nil {
		return fault.Invalid.Wrap(err)
	}
	// That makes some thousands of reports a second at most, and a busy agent still hears a Ping in time.
	pause := min(time.Duration(b.hub.jobs.Load())*time.Millisecond, 5*time.Second)
	b.update(func() {
		pause = max(min(pause, b.job.Stall/4), agentapi.MinPause)
		if report.Task != b.job.Task.ID || b.report.Done {
			err = errTaskOver
		} else {
			b.report = report
		}
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(agentapi.Receipt{Pause: pause})
}

// imageJob returns the job with a task's ID, if that is the current one and has an image.
func (b *Boot) imageJob(task string) (Job, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.job.Image == nil || b.job.Task.ID != task {
		return Job{}, errTaskOver
	}
	return b.job, nil
}
