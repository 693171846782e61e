package api

import "time"

// ReserveRequest asks for nodes: all that Nodes and Where name, or Count of them.
type ReserveRequest struct {
	Nodes   string    `json:"nodes,omitempty"`
	Count   int       `json:"count,omitempty" minimum:"0"`
	Where   string    `json:"where,omitempty"`
	Same    []string  `json:"same,omitempty" maxItems:"32"`
	Start   time.Time `json:"start,omitzero" required:"false"`
	Soonest bool      `json:"soonest,omitempty" doc:"Start later if the nodes are not free."`
	Length  Length    `json:"length"`
	With    []string  `json:"with,omitempty" maxItems:"256"`
	// Deploy is carried out on all the nodes when the reservation starts. Its Nodes are ignored.
	Deploy *DeployRequest `json:"deploy,omitempty"`
}

// Length is a duration in seconds.
type Length struct {
	Seconds int64 `json:"seconds" minimum:"1" maximum:"3000000000"`
}

// LengthOf rounds d up to a second.
func LengthOf(d time.Duration) Length { return Length{int64((d + time.Second - 1) / time.Second)} }

// Duration converts l.
func (l Length) Duration() time.Duration { return time.Duration(l.Seconds) * time.Second }

// Reservation is a user, a set of nodes and a span of time.
type Reservation struct {
	ID         int64     `json:"id"`
	Owner      string    `json:"owner"`
	With       []string  `json:"with,omitempty"`
	Nodes      string    `json:"nodes"`
	Start      time.Time `json:"start"`
	End        time.Time `json:"end,omitzero" required:"false"`
	State      string    `json:"state" enum:"waiting,active,ending,ended"`
	Reason     string    `json:"reason,omitempty" doc:"Why it ended."`
	Scheduler  string    `json:"scheduler,omitempty"`
	Job        string    `json:"job,omitempty"`
	Deployment int64     `json:"deployment,omitempty" doc:"The one that it began with."`
	Mine       bool      `json:"mine" doc:"The caller owns or shares it."`
}

// The states of a Reservation that is not over.
const (
	Waiting = "waiting"
	Active  = "active"
)

// JobRun names one run of a batch job.
type JobRun struct {
	ID      string `json:"id" minLength:"1" maxLength:"256"`
	Restart int    `json:"restart"`
}

// Job is a deploy job that has nodes.
type Job struct {
	JobRun
	User  string    `json:"user"`
	Nodes []string  `json:"nodes"`
	End   time.Time `json:"end,omitzero" required:"false"`
}

// Report is a scheduler's state at some time after the server gave out Stamp.
type Report struct {
	Stamp  string   `json:"stamp"`
	Closed []string `json:"closed"`
	Jobs   []Job    `json:"jobs"`
}

// Orders tell a scheduler which nodes it may use again, and which it must not.
type Orders struct {
	Open  []string `json:"open"`
	Close []string `json:"close"`
}
