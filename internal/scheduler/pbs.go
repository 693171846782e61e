package scheduler

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// pbsJobID matches 12.server and the array task 12[3].server.
var pbsJobID = regexp.MustCompile(`^\d+(\[\d+\])?(\.[\w.-]+)?$`)

// pbs closes a node by marking it offline.
type pbs struct {
	gate
	programs
	queue string

	mu      sync.Mutex
	dialect *pbsDialect
}

// A pbsDialect has what differs between Torque and OpenPBS.
type pbsDialect struct {
	jobArgs, hostArgs   []string
	closeArgs, openArgs []string
	parseJobs           func([]byte) ([]pbsJob, error)
	parseHosts          func([]byte) ([]pbsHost, error)
}

type pbsJob struct {
	id, queue, state string
	user, owner      string // the account that it runs as, and USER@HOST that submitted it
	execHost         string
	runs             int
	start            string
	limit, used      string
}

type pbsHost struct{ name, state, note string }

func newPBS(o Options) *pbs {
	p := &pbs{programs: newPrograms(o, []string{"/opt/pbs/bin", "/opt/torque/bin", "/usr/local/torque/bin"}), queue: o.Queue}
	p.gate = gate{
		list: p.hosts,
		close: func(ctx context.Context, hosts []string) error {
			return p.mark(ctx, hosts, func(d *pbsDialect) []string { return d.closeArgs })
		},
		open: func(ctx context.Context, hosts []string) error {
			return p.mark(ctx, hosts, func(d *pbsDialect) []string { return d.openArgs })
		},
	}
	return p
}

// detect asks once which PBS this is. Their options share letters but not meanings.
func (p *pbs) detect(ctx context.Context) (*pbsDialect, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dialect == nil {
		// Torque answers on standard error.
		out, err := p.run(ctx, "pbsnodes", "--version")
		if err != nil {
			return nil, err
		}
		p.dialect = &torque
		if bytes.Contains(out, []byte("pbs_version")) {
			p.dialect = &openPBS
		}
	}
	return p.dialect, nil
}

func (p *pbs) mark(ctx context.Context, hosts []string, args func(*pbsDialect) []string) error {
	d, err := p.detect(ctx)
	if err != nil {
		return err
	}
	return p.do(ctx, "pbsnodes", slices.Concat(args(d), hosts)...)
}

func (p *pbs) hosts(ctx context.Context) ([]host, error) {
	d, err := p.detect(ctx)
	if err != nil {
		return nil, err
	}
	out, err := p.run(ctx, "pbsnodes", d.hostArgs...)
	if err != nil {
		return nil, err
	}
	listed, err := d.parseHosts(out)
	if err != nil {
		return nil, unreadable("pbsnodes", err)
	}
	var hosts []host
	for _, h := range listed {
		hosts = append(hosts, host{h.name, stateOf(slices.Contains(strings.Split(h.state, ","), "offline"), h.note)})
	}
	return hosts, nil
}

// qstat lists one job, or those of a queue.
func (p *pbs) qstat(ctx context.Context, operand string) ([]pbsJob, error) {
	d, err := p.detect(ctx)
	if err != nil {
		return nil, err
	}
	out, err := p.run(ctx, "qstat", slices.Concat(d.jobArgs, []string{operand})...)
	if err != nil {
		return nil, err
	}
	jobs, err := d.parseJobs(out)
	if err != nil {
		return nil, unreadable("qstat", err)
	}
	return jobs, nil
}

// HookJob uses the first argument only: the job's name, which follows, may shift the others.
func (p *pbs) HookJob(ctx context.Context, event string, args []string, _ func(string) string) (Job, Class, error) {
	if len(args) == 0 || !pbsJobID.MatchString(args[0]) {
		return Job{}, Ordinary, errors.New("the first argument is no job id; pass on those of the PBS prologue or epilogue")
	}
	listed, err := p.qstat(ctx, args[0])
	if err != nil {
		return Job{}, Ordinary, err
	}
	if len(listed) != 1 {
		return Job{}, Ordinary, unreadable("qstat", fmt.Errorf("%d entries for job %s", len(listed), args[0]))
	}
	j := listed[0]
	if j.queue != p.queue {
		return Job{}, Ordinary, nil
	}
	if event == EventEnd { // its hosts may be gone already
		return Job{ID: j.id, Restart: j.restart()}, Deploy, nil
	}
	job, err := j.job(time.Now())
	return job, Deploy, err
}

func (p *pbs) Jobs(ctx context.Context) ([]Job, error) {
	listed, err := p.qstat(ctx, p.queue)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, j := range listed {
		if j.state == "" {
			return nil, unreadable("qstat", fmt.Errorf("job %q has no state", j.id))
		}
		// Torque shows an array's summary, 12[], as running too.
		if j.state != "R" && !j.suspended() || strings.Contains(j.id, "[]") {
			continue
		}
		job, err := j.job(time.Now())
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func (j pbsJob) suspended() bool { return j.state == "S" || j.state == "U" }
func (j pbsJob) restart() int    { return max(j.runs-1, 0) }

func (j pbsJob) job(now time.Time) (Job, error) {
	submitter, _, _ := strings.Cut(j.owner, "@")
	job := Job{ID: j.id, Restart: j.restart(), User: cmp.Or(j.user, submitter)}
	if job.User == "" || j.execHost == "" {
		return Job{}, unreadable("qstat", fmt.Errorf("job %s lacks its owner or hosts", j.id))
	}
	// HOST[:PORT]/CPUS+HOST...
	var hosts []string
	for chunk := range strings.SplitSeq(j.execHost, "+") {
		name, _, _ := strings.Cut(chunk, "/")
		name, _, _ = strings.Cut(name, ":")
		hosts = append(hosts, name)
	}
	job.Nodes = nodeNames(hosts)
	var err error
	if job.End, err = j.end(now); err != nil {
		return Job{}, unreadable("qstat", fmt.Errorf("job %s: %w", j.id, err))
	}
	return job, nil
}

func (j pbsJob) end(now time.Time) (time.Time, error) {
	// The owner spells the limit, so one that makes no sense counts as none.
	limit, err := parseClock(j.limit)
	if hasLimit := err == nil; !hasLimit || j.start == "" || j.suspended() {
		return time.Time{}, nil
	}
	start, err := time.Parse(time.ANSIC, j.start)
	if seconds, notEpoch := strconv.ParseInt(j.start, 10, 64); notEpoch == nil {
		start, err = time.Unix(seconds, 0), nil
	}
	if err != nil {
		return time.Time{}, err
	}
	end := start.Add(limit)
	// Time spent suspended does not count, and shows only as less time used. That
	// figure lags, so it decides only when the gap is large or the end has passed.
	const lag = 3 * time.Minute
	if used, err := parseClock(j.used); err == nil {
		if later := now.Add(limit - used).Truncate(time.Second); later.After(end.Add(lag)) || !end.After(now) {
			end = later
		}
	}
	return end, nil
}
