package hub_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/hub"
)

// FuzzAgentMessages is an enrolled agent that says anything. The server must answer each time.
func FuzzAgentMessages(f *testing.F) {
	paths := []string{agentapi.PathEnrol, agentapi.PathReport, agentapi.PathChunks, agentapi.PathNeighbours}
	for i, seed := range []string{`{"token":"t","public_key":"AA=="}`, `{"task":"t","bytes":-1,"hardware":{"disks":[{}]}}`,
		`{"chunks":"//////////8=","limit":-1,"starved":true,"alone":true}`, `{"port":1,"near":-9223372036854775808,"far":9223372036854775807}`} {
		f.Add(uint8(i), seed)
	}
	h := start(f)
	boot := h.Expect("n1")
	agent := h.enrol(h.offer("n1"), newKey())
	agent.Transport.(*http.Transport).DisableKeepAlives = false
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go boot.Run(ctx, hub.Job{Task: agentapi.Task{Install: &agentapi.Install{}}, Image: h.image, Group: "g", Stall: time.Hour}) //nolint:errcheck // it is stopped
	var task agentapi.Task
	if err := json.NewDecoder(must(agent.Get(h.url + agentapi.PathTask)).Body).Decode(&task); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, path uint8, message string) {
		_, _ = agentapi.ParseCmdline(strings.Fields(message))
		resp, err := agent.Post(h.url+paths[int(path)%len(paths)]+"?task="+task.ID, "", strings.NewReader(message))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode >= 500 {
			t.Error(resp.Status, err)
		}
	})
}
