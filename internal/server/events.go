package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/state"
)

const maxStreams = 16 // of one user

// events sends an api.Change as each server-sent event. It looks rather than listens, so that a burst costs one look.
func (s *Server) events(c *call, _ *struct{}) (func(huma.Context), error) {
	w := &watcher{Server: s, call: c, environments: map[int64]string{}}
	var err error
	if w.after, err = s.db.LastEvent(); err != nil {
		return nil, err
	}
	free, ok := s.rations.streams.Try(c.user.Name)
	if !ok {
		return nil, fault.Conflict.Errorf("you have %d event streams open, which is the limit", maxStreams)
	}
	c.park()
	return func(ctx huma.Context) {
		defer free()
		ctx.SetHeader("Content-Type", "text/event-stream")
		_, out := humago.Unwrap(ctx)
		control := http.NewResponseController(out)
		for said := (time.Time{}); ; {
			var err error
			if c.caller, err = s.identify(c, ctx.Header("Authorization")); err != nil { // a token may be revoked meanwhile
				return
			}
			change, err := w.look()
			if err != nil {
				return
			}
			if change.Reset || len(change.Nodes)+len(change.Log) > 0 || time.Since(said) > 20*time.Second {
				data, _ := json.Marshal(change)
				_ = control.SetWriteDeadline(time.Now().Add(time.Minute))
				if fmt.Fprintf(out, "data: %s\n\n", data); control.Flush() != nil {
					return
				}
				said = time.Now()
			}
			select {
			case <-c.Done():
				return
			case <-time.After(500*time.Millisecond + time.Duration(len(w.nodes))*150*time.Microsecond):
			}
		}
	}, nil
}

// watcher is what one stream has told.
type watcher struct {
	*Server
	call         *call
	nodes        []api.Node
	environments map[int64]string
	after        int64 // the last line of any log
}

func (w *watcher) look() (change api.Change, _ error) {
	nodes, _, err := w.nodeViews(w.call, w.site().Nodes, w.environments)
	if err != nil {
		return change, err
	}
	if change.Reset = w.nodes == nil || !slices.EqualFunc(nodes, w.nodes, func(a, b api.Node) bool { return a.Name == b.Name }); change.Reset {
		change.Nodes = nodes
	}
	for i := 0; i < len(nodes) && !change.Reset; i++ {
		if !reflect.DeepEqual(&nodes[i], &w.nodes[i]) {
			change.Nodes = append(change.Nodes, nodes[i])
		}
	}
	w.nodes = nodes
	events, err := w.db.AllEvents(w.after, 20_000)
	mayWatch := w.watchable(w.call)
	for _, e := range events {
		if w.after = e.ID; mayWatch(e.Deployment) {
			change.Log = append(change.Log, eventView(e))
		}
	}
	return change, err
}

// watchable tells which deployments the caller may see, and asks once for each.
func (s *Server) watchable(c *call) func(id int64) bool {
	known := map[int64]bool{}
	return func(id int64) bool {
		if _, ok := known[id]; !ok {
			_, err := s.watch(c, id)
			known[id] = err == nil
		}
		return known[id]
	}
}

func eventView(e state.Event) api.Event {
	return api.Event{ID: e.ID, Deployment: e.Deployment, Time: e.Time, Node: e.Node, Step: string(e.Step), Message: e.Message}
}
