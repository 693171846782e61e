package hub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/swarm"
)

// swarmKey says which nodes feed each other.
type swarmKey struct {
	image, group, network string
}

// join puts a node in the swarm of its job, and gives the agent the means to take part.
func (h *Hub) join(name string, job *Job) (leave func()) {
	n, ok := h.site().Node(name)
	if !ok { // it has just left the site file
		n, job.Group = &site.Node{}, ""
	}
	if job.Group == "" || n.Network.ServerOnly {
		job.member = swarm.NewTracker(h.store, job.Image).Join(n.IP, "")
		return func() {}
	}
	key := swarmKey{job.Image.Digest, job.Group, n.Network.Name}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.swarms[key] == nil {
		h.swarms[key] = swarm.NewTracker(h.store, job.Image)
	}
	job.member, job.Task.Install.SwarmKey = h.swarms[key].Join(n.IP, cmp.Or(n.Switch(), job.Switch)), h.swarms[key].Key
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if job.member.Leave() {
			delete(h.swarms, key)
		}
	}
}

// imageRequest reads a message that belongs to the node's current task, which has an image.
func imageRequest[T any](b *Boot, r *http.Request) (job Job, message T, err error) {
	if job, err = b.imageJob(r.URL.Query().Get("task")); err == nil {
		err = fault.Invalid.Wrap(json.NewDecoder(r.Body).Decode(&message))
	}
	return job, message, err
}

func serveNeighbours(b *Boot, w http.ResponseWriter, r *http.Request) error {
	job, hello, err := imageRequest[swarm.Hello](b, r)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(job.member.Neighbours(hello))
}

// maxSending bounds the buffers of one holder's nodes when they do not take turns. Each has over a megabyte.
const maxSending = 128

func serveChunks(b *Boot, w http.ResponseWriter, r *http.Request) error {
	job, want, err := imageRequest[swarm.Want](b, r)
	if err != nil {
		return err
	}
	if want.Alone {
		free, err := b.hub.sending.Take(r.Context(), cmp.Or(job.Group, b.node))
		if err != nil {
			return err
		}
		defer free()
	}
	// A node that has vanished must not keep its place.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * job.Stall))
	defer http.NewResponseController(w).SetWriteDeadline(time.Time{})
	if err := job.member.Serve(w, r, want, func(size int64) {
		if job.Sent != nil {
			job.Sent.Add(size)
		}
	}); err != nil {
		// The answer may have begun, so the node is told through its boot.
		b.fail(fmt.Errorf("%w: %w", ErrStore, err))
		panic(http.ErrAbortHandler)
	}
	return nil
}
