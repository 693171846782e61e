package hub

import (
	"bytes"
	"encoding/json"
	"net/http"
	"runtime"
	"sync"
	"weak"

	"github.com/klauspost/compress/gzip"

	"github.com/deployer-hpc/deployer/images"
)

func serveManifest(b *Boot, w http.ResponseWriter, r *http.Request) error {
	job, err := b.imageJob(r.URL.Query().Get("task"))
	if err != nil {
		return err
	}
	if r.URL.Query().Has("previous") {
		job.Image = job.Previous
	}
	if job.Image == nil {
		return errTaskOver
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Encoding", "gzip")
	_, err = w.Write(b.hub.packed(job.Image))
	return err
}

// packed encodes a manifest once for all nodes, and keeps that as long as the manifest is in use.
func (h *Hub) packed(m *images.Manifest) []byte {
	key := weak.Make(m)
	once, known := h.manifests.LoadOrStore(key, sync.OnceValue(func() []byte {
		var buf bytes.Buffer
		w := gzip.NewWriter(&buf)
		_ = json.NewEncoder(w).Encode(key.Value())
		_ = w.Close()
		return buf.Bytes()
	}))
	if !known {
		runtime.AddCleanup(m, func(key weak.Pointer[images.Manifest]) { h.manifests.Delete(key) }, key)
	}
	defer runtime.KeepAlive(m)
	return once.(func() []byte)()
}
