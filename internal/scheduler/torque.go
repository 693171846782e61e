package scheduler

import (
	"bytes"
	"encoding/xml"
)

var torque = pbsDialect{
	jobArgs:    []string{"-x", "-t"},
	hostArgs:   []string{"-x"},
	closeArgs:  []string{"-o", "-N", closedReason},
	openArgs:   []string{"-c", "-N", ""},
	parseJobs:  parseTorqueJobs,
	parseHosts: parseTorqueHosts,
}

func parseTorqueJobs(out []byte) ([]pbsJob, error) {
	// That is how it lists an empty queue. Its failures have an exit status.
	if len(bytes.TrimSpace(out)) == 0 {
		return nil, nil
	}
	type entry struct {
		ID       string `xml:"Job_Id"`
		Queue    string `xml:"queue"`
		State    string `xml:"job_state"`
		User     string `xml:"euser"`
		Owner    string `xml:"Job_Owner"`
		ExecHost string `xml:"exec_host"`
		Runs     int    `xml:"start_count"`
		Start    string `xml:"start_time"`
		Limit    string `xml:"Resource_List>walltime"`
		Used     string `xml:"resources_used>walltime"`
	}
	var listing struct {
		XMLName xml.Name `xml:"Data"`
		Jobs    []entry  `xml:"Job"`
	}
	if err := plainXML(out).Decode(&listing); err != nil {
		return nil, err
	}
	var jobs []pbsJob
	for _, e := range listing.Jobs {
		jobs = append(jobs, pbsJob{
			id: e.ID, queue: e.Queue, state: e.State, user: e.User, owner: e.Owner,
			execHost: e.ExecHost, runs: e.Runs, start: e.Start, limit: e.Limit, used: e.Used,
		})
	}
	return jobs, nil
}

func parseTorqueHosts(out []byte) ([]pbsHost, error) {
	var listing struct {
		XMLName xml.Name `xml:"Data"`
		Nodes   []struct {
			Name  string `xml:"name"`
			State string `xml:"state"`
			Note  string `xml:"note"`
		} `xml:"Node"`
	}
	if err := plainXML(out).Decode(&listing); err != nil {
		return nil, err
	}
	var hosts []pbsHost
	for _, n := range listing.Nodes {
		hosts = append(hosts, pbsHost{n.Name, n.State, n.Note})
	}
	return hosts, nil
}
