package scheduler

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

var openPBS = pbsDialect{
	jobArgs:    []string{"-f", "-F", "json", "-t"},
	hostArgs:   []string{"-a", "-F", "json"},
	closeArgs:  []string{"-o", "-C", closedReason},
	openArgs:   []string{"-r", "-C", ""},
	parseJobs:  parseOpenPBSJobs,
	parseHosts: parseOpenPBSHosts,
}

// pbsText is an attribute's text, which OpenPBS leaves unquoted if it looks like a number.
type pbsText string

func (t *pbsText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	return json.Unmarshal(data, (*json.Number)(t))
}

func parseOpenPBSJobs(out []byte) ([]pbsJob, error) {
	type resources struct {
		Walltime pbsText `json:"walltime"`
	}
	var listing struct {
		Version pbsText `json:"pbs_version"`
		Jobs    map[string]struct {
			Queue    string    `json:"queue"`
			State    string    `json:"job_state"`
			User     pbsText   `json:"euser"`
			Owner    string    `json:"Job_Owner"`
			ExecHost string    `json:"exec_host"`
			Runs     int       `json:"run_count"`
			Start    pbsText   `json:"stime"`
			Limits   resources `json:"Resource_List"`
			Used     resources `json:"resources_used"`
		} `json:"Jobs"`
	}
	if err := json.Unmarshal(out, &listing); err != nil {
		return nil, err
	}
	// An empty queue has no Jobs, but still the heading.
	if listing.Version == "" {
		return nil, errors.New("no pbs_version")
	}
	var jobs []pbsJob
	for _, id := range slices.SortedFunc(maps.Keys(listing.Jobs), nodeset.Compare) {
		e := listing.Jobs[id]
		jobs = append(jobs, pbsJob{
			id: id, queue: e.Queue, state: e.State, user: string(e.User), owner: e.Owner, execHost: e.ExecHost,
			runs: e.Runs, start: string(e.Start), limit: string(e.Limits.Walltime), used: string(e.Used.Walltime),
		})
	}
	return jobs, nil
}

func parseOpenPBSHosts(out []byte) ([]pbsHost, error) {
	var listing struct {
		Nodes map[string]struct {
			State   string  `json:"state"`
			Comment pbsText `json:"comment"`
		} `json:"nodes"`
	}
	if err := json.Unmarshal(out, &listing); err != nil {
		return nil, err
	}
	if len(listing.Nodes) == 0 {
		return nil, errors.New("no nodes")
	}
	var hosts []pbsHost
	for name, n := range listing.Nodes {
		hosts = append(hosts, pbsHost{name, n.State, string(n.Comment)})
	}
	return hosts, nil
}
