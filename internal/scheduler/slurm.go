package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// slurmIdle has the states in which a job holds no nodes. An unknown one must not erase it.
var slurmIdle = strings.Fields(`PENDING COMPLETING COMPLETED CANCELLED FAILED TIMEOUT NODE_FAIL PREEMPTED BOOT_FAIL
	DEADLINE OUT_OF_MEMORY REQUEUED REQUEUE_HOLD REQUEUE_FED RESV_DEL_HOLD SPECIAL_EXIT REVOKED STAGE_OUT`)

// slurm closes a node by draining it. Its listings have no field that a user writes.
type slurm struct {
	gate
	programs
	partition string
}

func newSlurm(o Options) *slurm {
	s := &slurm{
		programs:  newPrograms(o, []string{"/opt/slurm/bin"}, "SLURM_TIME_FORMAT=%s"),
		partition: o.Queue,
	}
	s.gate = gate{
		list: s.hosts,
		close: func(ctx context.Context, hosts []string) error {
			return s.do(ctx, "scontrol", "update", "nodename="+strings.Join(hosts, ","), "state=drain", "reason="+closedReason)
		},
		open: func(ctx context.Context, hosts []string) error {
			return s.do(ctx, "scontrol", "update", "nodename="+strings.Join(hosts, ","), "state=resume")
		},
	}
	return s
}

func (s *slurm) HookJob(ctx context.Context, event string, _ []string, getenv func(string) string) (Job, Class, error) {
	job := Job{ID: getenv("SLURM_JOB_ID"), User: getenv("SLURM_JOB_USER")}
	if !digits.MatchString(job.ID) {
		return Job{}, Ordinary, errors.New("SLURM_JOB_ID has no job id; run this as PrologSlurmctld or EpilogSlurmctld")
	}
	if getenv("SLURM_JOB_PARTITION") != s.partition {
		return Job{}, Ordinary, nil
	}
	if event == EventStart {
		// Only the listing has the time limit. Without it the poll brings that later.
		listed, _ := s.squeue(ctx, "--jobs="+job.ID)
		if i := slices.IndexFunc(listed, func(j Job) bool { return j.ID == job.ID }); i >= 0 {
			job.End = listed[i].End
		}
		hosts, err := nodeset.Expand(getenv("SLURM_JOB_NODELIST"))
		if err != nil {
			return Job{}, Ordinary, fmt.Errorf("job %s: SLURM_JOB_NODELIST: %w", job.ID, err)
		}
		job.Nodes = nodeNames(hosts)
	}
	if count := getenv("SLURM_JOB_RESTART_COUNT"); count != "" {
		var err error
		if job.Restart, err = strconv.Atoi(count); err != nil {
			return Job{}, Ordinary, fmt.Errorf("job %s: SLURM_JOB_RESTART_COUNT: %w", job.ID, err)
		}
	}
	// The epilog of a requeued run already has the next run's count. In doubt name
	// the earlier run, which is over either way, and leave the rest to the poll.
	if event == EventEnd && job.Restart > 0 && !s.finished(ctx, job.ID) {
		job.Restart--
	}
	return job, Deploy, nil
}

// finished tells a job that has ended from a requeued one, which has the same state but no end yet.
func (s *slurm) finished(ctx context.Context, id string) bool {
	out, _ := s.run(ctx, "squeue", "--noheader", "--all", "--states=all", "--jobs="+id, "--Format=JobID:0|,EndTime:0")
	for line := range strings.Lines(string(out)) {
		if end, ok := strings.CutPrefix(strings.TrimSpace(line), id+"|"); ok {
			seconds, err := strconv.ParseInt(end, 10, 64)
			return err == nil && seconds <= time.Now().Unix()
		}
	}
	return false
}

func (s *slurm) Jobs(ctx context.Context) ([]Job, error) {
	return s.squeue(ctx, "--partition="+s.partition)
}

func (s *slurm) squeue(ctx context.Context, filter string) ([]Job, error) {
	// A width of 0 turns off truncation.
	out, err := s.run(ctx, "squeue", "--noheader", "--all", filter,
		// RUNNING would leave out a running job that has a flag, such as STOPPED.
		"--states=all",
		"--Format=JobID:0|,RestartCnt:0|,UserName:0|,State:0|,EndTime:0|,NodeList:0")
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for line := range strings.Lines(string(out)) {
		job, holds, err := parseSlurmJob(strings.TrimSpace(line))
		if err != nil {
			return nil, unreadable("squeue", fmt.Errorf("%q: %w", line, err))
		}
		if holds {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

func parseSlurmJob(line string) (job Job, holds bool, err error) {
	f := strings.Split(line, "|")
	if len(f) != 6 {
		return Job{}, false, errors.New("not six fields")
	}
	state, end := f[3], f[4]
	if slices.Contains(slurmIdle, state) || f[5] == "" {
		return Job{}, false, nil
	}
	job = Job{ID: f[0], User: f[2]}
	if job.Restart, err = strconv.Atoi(f[1]); err != nil {
		return Job{}, false, err
	}
	hosts, err := nodeset.Expand(f[5])
	if err != nil {
		return Job{}, false, err
	}
	job.Nodes = nodeNames(hosts)
	if state != "SUSPENDED" && !slices.Contains([]string{"NONE", "N/A", "Unknown"}, end) {
		seconds, err := strconv.ParseInt(end, 10, 64)
		if err != nil {
			return Job{}, false, err
		}
		job.End = time.Unix(seconds, 0)
	}
	return job, true, nil
}

func (s *slurm) hosts(ctx context.Context) ([]host, error) {
	out, err := s.run(ctx, "sinfo", "--noheader", "--all", "--Node",
		"--Format=NodeList:0|,PartitionName:0|,StateComplete:0|,Reason:0")
	if err != nil {
		return nil, err
	}
	var hosts []host
	found := false
	for line := range strings.Lines(string(out)) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 4)
		if len(f) != 4 {
			return nil, unreadable("sinfo", fmt.Errorf("%q: not four fields", line))
		}
		found = found || f[1] == s.partition
		outOfService := slices.ContainsFunc(strings.Split(f[2], "+"), func(flag string) bool {
			return slices.Contains([]string{"drain", "down", "fail"}, strings.ToLower(flag))
		})
		hosts = append(hosts, host{f[0], stateOf(outOfService, f[3])})
	}
	// squeue takes any name, and would list no jobs.
	if !found {
		return nil, fmt.Errorf("no nodes in Slurm partition %q; name the partition of deploy jobs with --queue", s.partition)
	}
	return hosts, nil
}
