package scheduler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// oarProperty closes a node, by an admission rule that contrib/oar/setup adds.
// OAR's own drain has no reason, so deployer could not tell its own from an admin's.
const oarProperty = "deployer_closed"

// oarHolding has the states between a job's launch and its epilogue.
var oarHolding = []string{"toLaunch", "Launching", "Running", "Suspended", "Resuming"}

// oar allows for tools that exit with status 0 and print nothing when a query fails.
type oar struct {
	programs
	sawJob atomic.Bool
}

func newOAR(o Options) *oar {
	return &oar{programs: newPrograms(o, nil)}
}

type oarJob struct {
	Owner     string      `json:"owner"`
	State     string      `json:"state"`
	Types     []string    `json:"types"`
	Hosts     []string    `json:"assigned_network_address"`
	StartTime json.Number `json:"startTime"`
	Walltime  json.Number `json:"walltime"`
	Events    []oarEvent  `json:"events"`
}

type oarEvent struct {
	Type string `json:"type"`
}

func (j oarJob) deploys() bool {
	return len(j.Hosts) > 0 && slices.ContainsFunc(j.Types, func(t string) bool {
		return t == "deploy" || strings.HasPrefix(t, "deploy=")
	})
}

func (j oarJob) job(id string) (Job, error) {
	start, startErr := j.StartTime.Int64()
	walltime, walltimeErr := j.Walltime.Int64()
	// oarstat fetches the walltime after types and hosts, so a lost database shows here.
	if startErr != nil || walltimeErr != nil || j.Owner == "" {
		return Job{}, unreadable("oarstat", fmt.Errorf("job %s lacks its owner, start or walltime", id))
	}
	job := Job{ID: id, User: j.Owner, Nodes: nodeNames(j.Hosts)}
	// OAR adds the time spent suspended to the limit, and does not show it.
	suspended := j.State == "Suspended" || slices.Contains(j.Events, oarEvent{"HOLD_RUNNING_JOB"})
	if start > 0 && !suspended {
		job.End = time.Unix(start+walltime, 0)
	}
	return job, nil
}

func (o *oar) oarstat(ctx context.Context, args ...string) (map[string]oarJob, error) {
	out, err := o.run(ctx, "oarstat", append([]string{"--full", "--json"}, args...)...)
	if err != nil || len(bytes.TrimSpace(out)) == 0 {
		return nil, err
	}
	var jobs map[string]oarJob
	if err := json.Unmarshal(out, &jobs); err != nil {
		return nil, unreadable("oarstat", err)
	}
	return jobs, nil
}

func (o *oar) HookJob(ctx context.Context, _ string, args []string, _ func(string) string) (Job, Class, error) {
	if len(args) == 0 || !digits.MatchString(args[0]) {
		return Job{}, Ordinary, errors.New("the first argument is no job id; pass on those of OAR's server prologue or epilogue")
	}
	id := args[0]
	listed, err := o.oarstat(ctx, "--job", id)
	if err != nil {
		return Job{}, Ordinary, err
	}
	j, ok := listed[id]
	if !ok {
		return Job{}, Ordinary, fmt.Errorf("oarstat does not list job %s; check OAR's database", id)
	}
	if !j.deploys() {
		return Job{}, Ordinary, nil
	}
	job, err := j.job(id)
	if slices.Contains(j.Types, "besteffort") {
		return job, BestEffort, err
	}
	return job, Deploy, err
}

func (o *oar) Jobs(ctx context.Context) ([]Job, error) {
	// The newest job, whatever it is, shows that the query ran.
	listed, err := o.oarstat(ctx, "--sql", "state IN ('"+strings.Join(oarHolding, "','")+"')"+
		" AND job_id IN (SELECT job_id FROM job_types WHERE type LIKE 'deploy%')"+
		" OR job_id = (SELECT MAX(job_id) FROM jobs)")
	if err != nil {
		return nil, err
	}
	if len(listed) > 0 {
		o.sawJob.Store(true)
	} else if o.sawJob.Load() {
		return nil, errors.New("oarstat lists no job at all; check OAR's database, or restart the poll if it was reset")
	}
	var jobs []Job
	for _, id := range slices.SortedFunc(maps.Keys(listed), nodeset.Compare) {
		j := listed[id]
		if j.State == "" {
			return nil, unreadable("oarstat", fmt.Errorf("job %s has no state", id))
		}
		if !slices.Contains(oarHolding, j.State) {
			continue
		}
		job, err := j.job(id)
		if err != nil {
			return nil, err
		}
		if j.deploys() {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

func (o *oar) Closed(ctx context.Context) ([]string, error) {
	out, err := o.run(ctx, "oarnodes", "--json", "--sql", oarProperty+" IN ('YES', 'BESTEFFORT')")
	if err != nil {
		return nil, err
	}
	var resources map[string]struct {
		Host string `json:"network_address"`
	}
	if len(bytes.TrimSpace(out)) > 0 {
		if err := json.Unmarshal(out, &resources); err != nil {
			return nil, unreadable("oarnodes", err)
		}
	}
	var hosts []string
	for _, r := range resources {
		hosts = append(hosts, r.Host)
	}
	return nodeNames(hosts), nil
}

func (o *oar) Close(ctx context.Context, nodes []string) error { return o.set(ctx, nodes, "YES") }
func (o *oar) Open(ctx context.Context, nodes []string) error  { return o.set(ctx, nodes, "NO") }

func (o *oar) yield(ctx context.Context, nodes []string) error {
	return o.set(ctx, nodes, "BESTEFFORT")
}

func (o *oar) set(ctx context.Context, nodes []string, value string) error {
	// Linux limits one argument to 128 KiB.
	for batch := range slices.Chunk(nodes, 1000) {
		var matches []string
		for _, node := range batch {
			if !plainName.MatchString(node) {
				return fmt.Errorf("invalid node name %q; use letters, digits and hyphens", node)
			}
			matches = append(matches, fmt.Sprintf("CONCAT(network_address, '.') LIKE '%s.%%'", strings.ReplaceAll(node, "_", `\_`)))
		}
		// Setting a property that does not exist succeeds. Selecting by one does not.
		where := fmt.Sprintf("(%s) AND COALESCE(%s, '') IS NOT NULL", strings.Join(matches, " OR "), oarProperty)
		if err := o.do(ctx, "oarnodesetting", "--sql", where, "--property", oarProperty+"="+value); err != nil {
			return fmt.Errorf("%w, and that contrib/oar/setup has been run", err)
		}
	}
	return nil
}
