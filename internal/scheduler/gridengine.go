package scheduler

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// closedGroup closes its hosts, by a resource quota that contrib/sge/setup adds.
// A disabled queue has no reason, so deployer could not tell its own from an admin's.
const closedGroup = "@deployer_closed"

type gridEngine struct {
	gate
	programs
	queue string
}

func newGridEngine(o Options) *gridEngine {
	root := "/opt/sge"
	if _, err := os.Stat("/var/lib/gridengine"); err == nil {
		root = "/var/lib/gridengine"
	}
	for _, setting := range o.Env {
		if dir, ok := strings.CutPrefix(setting, "SGE_ROOT="); ok {
			root = dir
		}
	}
	g := &gridEngine{
		programs: newPrograms(o, []string{filepath.Join(root, "bin", "lx-"+runtime.GOARCH)}, "SGE_ROOT="+root),
		queue:    o.Queue,
	}
	edit := func(option string) func(context.Context, []string) error {
		return func(ctx context.Context, hosts []string) error {
			return g.do(ctx, "qconf", option, "hostgroup", "hostlist", strings.Join(hosts, " "), closedGroup)
		}
	}
	g.gate = gate{list: g.hosts, close: edit("-aattr"), open: edit("-dattr")}
	return g
}

// gridEngineID adds an array task's number. Other jobs have "undefined", "0" or nothing there.
func gridEngineID(job, task string) string {
	if n, err := strconv.Atoi(task); err != nil || n == 0 {
		return job
	}
	return job + "." + task
}

// A gridEngineSlot is one line of qstat: a job's master or slave task on one host.
type gridEngineSlot struct {
	Number   string `xml:"JB_job_number"`
	Task     string `xml:"tasks"`
	Owner    string `xml:"JB_owner"`
	State    string `xml:"state"`
	Start    string `xml:"JAT_start_time"`
	Instance string `xml:"queue_name"`
	Requests []struct {
		Name  string `xml:"name,attr"`
		Value string `xml:",chardata"`
	} `xml:"hard_request"`
}

func (s gridEngineSlot) job() (Job, error) {
	job := Job{ID: gridEngineID(s.Number, s.Task), User: s.Owner}
	start, err := time.Parse("2006-01-02T15:04:05", s.Start)
	if err != nil {
		return Job{}, err
	}
	// Restarts are flagged but not counted. The start time tells them apart.
	if strings.Contains(s.State, "R") {
		job.Restart = int(start.Unix())
	}
	for _, r := range s.Requests {
		// The owner spells the limit, so one that makes no sense counts as none.
		if limit, err := parseClock(r.Value); r.Name == "h_rt" && err == nil {
			job.End = start.Add(limit)
		}
	}
	return job, nil
}

// qstat lists the queue's started jobs, with or without those being deleted.
func (g *gridEngine) qstat(ctx context.Context, deleted bool) ([]Job, error) {
	out, err := g.run(ctx, "qstat", "-xml", "-r", "-g", "t", "-u", "*", "-s", "rs", "-q", g.queue)
	if err != nil {
		return nil, err
	}
	var listing struct {
		XMLName xml.Name `xml:"job_info"`
		Started *struct {
			Slots []gridEngineSlot `xml:"job_list"`
		} `xml:"queue_info"`
	}
	if err := plainXML(out).Decode(&listing); err != nil {
		return nil, unreadable("qstat", err)
	}
	if listing.Started == nil {
		return nil, unreadable("qstat", errors.New("no queue_info"))
	}
	var jobs []Job
	index := map[string]int{}
	for _, slot := range listing.Started.Slots {
		queue, hostname, ok := strings.Cut(slot.Instance, "@")
		if !ok || !digits.MatchString(slot.Number) {
			return nil, unreadable("qstat", fmt.Errorf("job %q in queue instance %q", slot.Number, slot.Instance))
		}
		if queue != g.queue || !deleted && strings.Contains(slot.State, "d") {
			continue
		}
		id := gridEngineID(slot.Number, slot.Task)
		i, ok := index[id]
		if !ok {
			job, err := slot.job()
			if err != nil {
				return nil, unreadable("qstat", fmt.Errorf("job %s: %w", id, err))
			}
			i, index[id] = len(jobs), len(jobs)
			jobs = append(jobs, job)
		}
		jobs[i].Nodes = append(jobs[i].Nodes, hostname)
	}
	for i := range jobs {
		jobs[i].Nodes = nodeNames(jobs[i].Nodes)
	}
	return jobs, nil
}

func (g *gridEngine) Jobs(ctx context.Context) ([]Job, error) {
	return g.qstat(ctx, false)
}

// HookJob ignores the environment, which is the job's and so its owner's to choose.
func (g *gridEngine) HookJob(ctx context.Context, event string, args []string, _ func(string) string) (Job, Class, error) {
	if len(args) != 2 || !digits.MatchString(args[0]) {
		return Job{}, Ordinary, errors.New("expected a job and a task number; end the queue's prolog and epilog with $job_id $ja_task_id")
	}
	jobs, err := g.qstat(ctx, event == EventEnd)
	if err != nil {
		return Job{}, Ordinary, err
	}
	id := gridEngineID(args[0], args[1])
	if i := slices.IndexFunc(jobs, func(j Job) bool { return j.ID == id }); i >= 0 {
		return jobs[i], Deploy, nil
	}
	return Job{}, Ordinary, nil
}

func (g *gridEngine) hosts(ctx context.Context) ([]host, error) {
	// qselect fails for an unknown queue, which qstat would list as empty.
	instances, err := g.run(ctx, "qselect", "-q", g.queue)
	if err != nil {
		return nil, fmt.Errorf("%w, and that --queue names the queue of deploy jobs", err)
	}
	members, err := g.run(ctx, "qconf", "-shgrp_resolved", closedGroup)
	if err != nil {
		return nil, fmt.Errorf("%w, and that contrib/sge/setup has been run", err)
	}
	var hosts []host
	for instance := range strings.FieldsSeq(string(instances)) {
		_, name, ok := strings.Cut(instance, "@")
		if !ok {
			return nil, unreadable("qselect", fmt.Errorf("%q is no queue instance", instance))
		}
		hosts = append(hosts, host{name, hostOpen})
	}
	// The gate goes by a host's last entry.
	for name := range strings.FieldsSeq(string(members)) {
		hosts = append(hosts, host{name, hostClosed})
	}
	return hosts, nil
}
