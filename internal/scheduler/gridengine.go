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

// closedCalendar is always off; contrib/sge/setup adds it. qmod -d has no reason, so
// deployer could not tell its own from an admin's. A host group in a quota or in the
// queue's slots would not do: 8.1.9 went on starting jobs on hosts added to it.
const closedCalendar = "deployer_closed"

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
		programs: newPrograms(o, []string{filepath.Join(root, "bin", "lx-"+runtime.GOARCH)}, "SGE_ROOT="+root, "SGE_SINGLE_LINE=1"),
		queue:    o.Queue,
	}
	g.gate = gate{
		list:  g.hosts,
		close: func(ctx context.Context, hosts []string) error { return g.setCalendar(ctx, hosts, closedCalendar) },
		open:  func(ctx context.Context, hosts []string) error { return g.setCalendar(ctx, hosts, "NONE") },
	}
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
	if len(args) != 3 || !digits.MatchString(args[0]) {
		return Job{}, Ordinary, errors.New("expected a job, task and host; end the queue's prolog and epilog with $job_id $ja_task_id $host")
	}
	jobs, err := g.qstat(ctx, event == EventEnd)
	if err != nil {
		return Job{}, Ordinary, err
	}
	// qmod -rj requeues at once, so by the epilog the job may be running elsewhere.
	id, node := gridEngineID(args[0], args[1]), nodeName(args[2])
	if i := slices.IndexFunc(jobs, func(j Job) bool { return j.ID == id && slices.Contains(j.Nodes, node) }); i >= 0 {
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
	conf, err := g.run(ctx, "qconf", "-sq", g.queue)
	if err != nil {
		return nil, err
	}
	// calendar  DEFAULT,[HOST=CALENDAR],...
	_, calendars, ok := strings.Cut(string(conf), "\ncalendar ")
	if !ok {
		return nil, unreadable("qconf", errors.New("the queue has no calendar line"))
	}
	calendars, _, _ = strings.Cut(calendars, "\n")
	var hosts []host
	for instance := range strings.FieldsSeq(string(instances)) {
		_, name, ok := strings.Cut(instance, "@")
		if !ok {
			return nil, unreadable("qselect", fmt.Errorf("%q is no queue instance", instance))
		}
		state := hostOpen
		if strings.Contains(calendars, calendarOf(name, closedCalendar)) {
			state = hostClosed
		}
		hosts = append(hosts, host{name, state})
	}
	return hosts, nil
}

func calendarOf(hostname, calendar string) string { return "[" + hostname + "=" + calendar + "]" }

// setCalendar changes all hosts in one step.
func (g *gridEngine) setCalendar(ctx context.Context, hosts []string, calendar string) error {
	var settings []string
	for _, name := range hosts {
		settings = append(settings, calendarOf(name, calendar))
	}
	if err := g.do(ctx, "qconf", "-mattr", "queue", "calendar", strings.Join(settings, ","), g.queue); err != nil {
		return fmt.Errorf("%w, and that contrib/sge/setup has been run", err)
	}
	return nil
}
