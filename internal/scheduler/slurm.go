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

func (s *slurm) HookJob(ctx context.Context, event string, _ []string, getenv func(string) string) (Job, bool, error) {
	job := Job{ID: getenv("SLURM_JOB_ID"), User: getenv("SLURM_JOB_USER")}
	if !digits.MatchString(job.ID) {
		return Job{}, false, errors.New("SLURM_JOB_ID has no job id; run this as PrologSlurmctld or EpilogSlurmctld")
	}
	if getenv("SLURM_JOB_PARTITION") != s.partition {
		return Job{}, false, nil
	}
	if event == EventStart {
		// Only the listing has the time limit. Without it the poll brings that later.
		listed, _ := s.squeue(ctx, "--jobs="+job.ID)
		if i := slices.IndexFunc(listed, func(j Job) bool { return j.ID == job.ID }); i >= 0 {
			job.End = listed[i].End
		}
		hosts, err := nodeset.Expand(getenv("SLURM_JOB_NODELIST"))
		if err != nil {
			return Job{}, false, fmt.Errorf("job %s: SLURM_JOB_NODELIST: %w", job.ID, err)
		}
		job.Nodes = nodeNames(hosts)
	}
	if count := getenv("SLURM_JOB_RESTART_COUNT"); count != "" {
		var err error
		if job.Restart, err = strconv.Atoi(count); err != nil {
			return Job{}, false, fmt.Errorf("job %s: SLURM_JOB_RESTART_COUNT: %w", job.ID, err)
		}
	}
	return job, true, nil
}

func (s *slurm) Jobs(ctx context.Context) ([]Job, error) {
	return s.squeue(ctx, "--partition="+s.partition)
}

func (s *slurm) squeue(ctx context.Context, filter string) ([]Job, error) {
	// A width of 0 turns off truncation.
	out, err := s.run(ctx, "squeue", "--noheader", "--all", filter,
		"--states=RUNNING,CONFIGURING,SUSPENDED",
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
	if len(f) != 6 || !digits.MatchString(f[0]) {
		return Job{}, false, errors.New("not a job id and five more fields")
	}
	state, end := f[3], f[4]
	// squeue matches CONFIGURING as a flag, which a job cancelled in its prolog keeps.
	if state == "COMPLETING" || f[5] == "" {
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
