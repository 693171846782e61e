package hub

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/deployer-hpc/deployer/internal/fault"
)

// serveChunks takes positions in the task's manifest rather than digests, so no other image can be asked for.
func (h *Hub) serveChunks(b *Boot, w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	job, err := b.imageJob(query.Get("task"))
	if err != nil {
		return err
	}
	first, _ := strconv.Atoi(query.Get("first"))
	count, _ := strconv.Atoi(query.Get("count"))
	if first < 0 || count < 1 || count > len(job.Image.Chunks)-first {
		return fault.NotFound.Errorf("the image has no such chunks")
	}
	chunks := job.Image.Chunks[first : first+count]
	var size int64
	for _, c := range chunks {
		size += c.Stored.Size
	}
	if job.Sent != nil {
		job.Sent.Add(size)
	}
	w.Header().Set("Content-Type", "application/zstd")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))

	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	conn := r.Context().Value(connKey{}).(*batchConn)
	for _, c := range chunks {
		*buf = slices.Grow((*buf)[:0], int(c.Stored.Size))[:c.Stored.Size]
		if err := h.store.ReadChunk(c.ID, *buf); err != nil {
			// The answer may have begun, so the node is told through its boot.
			b.fail(fmt.Errorf("%w: %w", ErrStore, err))
			panic(http.ErrAbortHandler)
		}
		if conn.batched(func() error {
			_, err := w.Write(*buf)
			return errors.Join(err, http.NewResponseController(w).Flush())
		}) != nil {
			break // the agent has gone, or will ask again
		}
	}
	return nil
}
