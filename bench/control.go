package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/testenv/crowd"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

type controlRun struct {
	Nodes      int     `json:"nodes"`
	Failed     int     `json:"failed"`
	Retried    int     `json:"retried"`
	Seconds    float64 `json:"seconds"`
	RSS        int64   `json:"server_rss_mib"`
	CPUPerNode float64 `json:"server_cpu_ms_per_node"`
	Statuses   int     `json:"status_calls"`
	P50        int64   `json:"status_p50_ms"`
	P99        int64   `json:"status_p99_ms"`
}

type controlResult struct {
	controlRun
	Tenth  controlRun `json:"tenth"`
	Growth float64    `json:"cpu_per_node_growth"`
}

func benchControl(ctx context.Context, o options) (r controlResult, err error) {
	netns.Reexec()
	nodes := cmp.Or(o.nodes, 10_000)
	if r.Tenth, err = control(ctx, nodes/10); err == nil {
		r.controlRun, err = control(ctx, nodes)
	}
	r.Growth = cost(r.CPUPerNode, r.Tenth.CPUPerNode)
	return r, err
}

// allAtOnce keeps every node writing until the last has begun. They then finish within ten seconds.
func allAtOnce(nodes int) func(context.Context) {
	var arrived atomic.Int64
	together := make(chan struct{})
	return func(ctx context.Context) {
		if arrived.Add(1) == int64(nodes) {
			close(together)
		}
		select {
		case <-together:
			time.Sleep(rand.N(10 * time.Second))
		case <-ctx.Done():
		}
	}
}

func control(ctx context.Context, nodes int) (r controlRun, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	r.Nodes = nodes
	err := withCrowd(ctx, crowd.Config{Nodes: nodes, Writing: allAtOnce(nodes)}, func(c *crowded) error {
		before, err := c.metric(ctx, "process_cpu_seconds_total")
		if err != nil {
			return err
		}
		d, err := c.deploy(ctx)
		if err != nil {
			return err
		}
		watching, over := context.WithCancel(ctx)
		go func() {
			defer over()
			d, err = c.follow(ctx, d)
		}()
		times, failure := c.timeStatus(watching)
		if failure != nil {
			cancel()
		}
		<-watching.Done()
		if err = cmp.Or(failure, context.Cause(ctx), err); err != nil {
			return err
		}
		after, err := c.metric(ctx, "process_cpu_seconds_total")
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.server.Process.Pid)) // getrusage would count this program's memory
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(peak, &r.RSS); err != nil {
			return err
		}
		for _, t := range d.Nodes {
			if t.Step != api.StepReady {
				if r.Failed++; r.Failed < 5 {
					fmt.Println(t.Node, t.Error)
				}
			} else if t.Attempt > 1 {
				r.Retried++
			}
		}
		r.Seconds, r.CPUPerNode = d.Finished.Sub(d.Started).Round(time.Second).Seconds(), cost(1000*(after-before), float64(nodes))
		r.RSS >>= 10
		r.Statuses, r.P50, r.P99 = len(times), times[len(times)/2].Milliseconds(), times[len(times)*99/100].Milliseconds()
		return err
	})
	fmt.Printf("%+v\n", r)
	return r, err
}

// statusLoop is a process of its own, so that it does not wait for the nodes' goroutines.
const statusLoop = `while :; do
	start=$EPOCHREALTIME; out=$("$0" status --server "$1") || exit; end=$EPOCHREALTIME
	echo $((${end/[.,]} - ${start/[.,]})) $(grep -Eo '^  [a-z]+ +[0-9]+' <<<"$out"); sleep 0.5
done`

// timeStatus runs `deployer status` until ctx ends, and returns the times in order.
func (c *crowded) timeStatus(ctx context.Context) (times []time.Duration, _ error) {
	loop := ahead(exec.Command("bash", "-c", statusLoop, deployer().Path, c.Socket()))
	out, err := loop.StdoutPipe()
	if loop.Stderr = os.Stderr; err == nil {
		err = loop.Start()
	}
	if err != nil {
		return nil, err
	}
	defer loop.Wait()
	defer loop.Process.Kill()
	for lines := bufio.NewScanner(out); ctx.Err() == nil || times == nil; {
		var took time.Duration
		if !lines.Scan() {
			return nil, errors.New("deployer status failed")
		} else if _, err := fmt.Sscan(lines.Text(), &took); err != nil || strings.Contains(lines.Text(), "failed") { // the others would wait for that node
			return nil, fmt.Errorf("status says %q", lines.Text())
		}
		if times = append(times, took*time.Microsecond); len(times)%40 == 0 {
			fmt.Printf("status took up to %s; last, in µs: %s\n", slices.Max(times[len(times)-40:]).Round(time.Millisecond), lines.Text())
		}
	}
	slices.Sort(times)
	return times, nil
}
