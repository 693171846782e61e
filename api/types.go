// Package api defines the messages of the server's HTTP API. Node sets travel folded, as in "node-[1-4]".
package api

import (
	"time"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/mirror"
)

// HostKeyHeader carries the node's host key in the answer that opens an SSH tunnel.
const HostKeyHeader = "Deployer-Host-Key"

// Info describes the site to a client.
type Info struct {
	User     string     `json:"user"`
	Admin    bool       `json:"admin"`
	Mirrors  mirror.Set `json:"mirrors"`
	SiteFile string     `json:"site_file,omitempty" doc:"For admins on the server's machine."`
}

// Node is a node's status.
type Node struct {
	Name        string    `json:"name"`
	Address     string    `json:"address"`
	State       string    `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	Deployment  int64     `json:"deployment,omitempty"`
	Environment string    `json:"environment,omitempty"`
	Holder      string    `json:"holder,omitempty"`
	Reservation int64     `json:"reservation,omitempty"`
	Cleaning    *Cleaning `json:"cleaning,omitempty"`
	// Until is when the reservation ends, or the cleaning is expected to.
	Until        time.Time         `json:"until,omitzero" required:"false"`
	CleanSeconds float64           `json:"clean_seconds,omitempty" doc:"How long its last cleaning took."`
	Properties   map[string]string `json:"properties,omitzero" required:"false"`
}

// AdminsHolder is the Holder of a node that the admins use outside any reservation.
const AdminsHolder = "(admins)"

// Cleaning is how far a node's cleaning has got.
type Cleaning struct {
	Step   string `json:"step"`
	Method string `json:"method,omitempty"`
}

// DrainRequest withholds nodes from new reservations.
type DrainRequest struct {
	Nodes  string `json:"nodes"`
	Reason string `json:"reason" minLength:"1"`
}

// NodeSet names the nodes of a request.
type NodeSet struct {
	Nodes string `json:"nodes"`
}

// Result is what came of a request for one node.
type Result struct {
	Node  string `json:"node"`
	Value string `json:"value,omitempty"`
	Error string `json:"error,omitempty"`
}

// PowerRequest switches nodes, or asks for their power state or their watts.
type PowerRequest struct {
	Nodes  string `json:"nodes"`
	Action string `json:"action" enum:"on,off,cycle,status,draw"`
}

// RebootRequest restarts nodes: their systems, or with Rescue the boot kit, to which Keys can then log in.
type RebootRequest struct {
	Nodes  string   `json:"nodes"`
	Rescue bool     `json:"rescue,omitempty"`
	Keys   []string `json:"keys,omitempty" maxItems:"256"`
}

// ConsoleLog is what a node's console has shown, without control characters.
type ConsoleLog struct {
	Lines []string `json:"lines"`
}

// Survey lists a node's disks for its adoption.
type Survey struct {
	Node  string `json:"node"`
	Disks []Disk `json:"disks,omitempty"`
	Error string `json:"error,omitempty"`
}

// Disk is a disk and what would become of it.
type Disk struct {
	ID          string   `json:"id"`
	Description string   `json:"description"`
	Use         string   `json:"use" enum:"system,erase,keep"`
	Contents    []string `json:"contents,omitempty"`
}

// Image is a stored system tree.
type Image struct {
	Digest     string `json:"digest"`
	Kernel     string `json:"kernel"`
	KernelPath string `json:"kernel_path"`
	InitrdPath string `json:"initrd_path"`
	Arch       string `json:"arch,omitempty"`
	Size       int64  `json:"size"`
	Stored     int64  `json:"stored"`
}

// Definition is an environment as a client evaluated it.
type Definition struct {
	Name        string                `json:"name"`
	Description string                `json:"description,omitempty"`
	Image       string                `json:"image"`
	Source      string                `json:"source"`
	Vars        map[string]string     `json:"vars,omitempty" doc:"The variables that the image was built with."`
	Settings    environments.Settings `json:"settings"`
	Parent      string                `json:"parent,omitempty" doc:"The version that it extends."`
	Inherited   environments.Settings `json:"inherited,omitzero" required:"false" doc:"The parent's settings."`
	Shipped     bool                  `json:"shipped,omitempty"`
	Origin      Origin                `json:"origin,omitzero" required:"false"`
}

// Version is a registered Definition.
type Version struct {
	Definition
	Ref     string    `json:"ref" doc:"Names this version for as long as it exists."`
	Owner   string    `json:"owner,omitempty"`
	Number  int       `json:"number"`
	Digest  string    `json:"digest"`
	Author  string    `json:"author"`
	Created time.Time `json:"created"`
	Access  Access    `json:"access,omitzero" required:"false"`
}

// DeployRequest starts a deployment.
type DeployRequest struct {
	Environment  string                `json:"environment"`
	Nodes        string                `json:"nodes"`
	Vars         map[string]string     `json:"vars,omitempty"`
	Settings     environments.Settings `json:"settings" doc:"The environment's, evaluated with vars."`
	Keys         []string              `json:"keys" maxItems:"256"`
	MinNodes     int                   `json:"min_nodes,omitempty"`
	Cold         bool                  `json:"cold,omitempty" doc:"Start the system through firmware."`
	SkipDeployed bool                  `json:"skip_deployed,omitempty" doc:"Leave alone the nodes that run the same already."`
	SettingsOnly bool                  `json:"settings_only,omitempty" doc:"Restart the nodes' systems with these settings, and keep their files."`
}

// PreviewRequest asks what a deployment would do. Its Environment need not exist yet.
type PreviewRequest struct {
	DeployRequest
	Image string `json:"image,omitempty" doc:"Its digest, if it is built."`
}

// RetryRequest reopens a deployment for its nodes that are not ready.
type RetryRequest struct {
	MinNodes int `json:"min_nodes,omitempty"`
}

// Deployment is a deployment's record and progress.
type Deployment struct {
	ID           int64                 `json:"id"`
	Owner        string                `json:"owner"`
	Environment  string                `json:"environment"`
	Digest       string                `json:"digest"`
	Vars         map[string]string     `json:"vars,omitempty"`
	Settings     environments.Settings `json:"settings"`
	MinNodes     int                   `json:"min_nodes,omitempty"`
	Image        string                `json:"image"`
	Cold         bool                  `json:"cold,omitempty"`
	SettingsOnly bool                  `json:"settings_only,omitempty"`
	State        string                `json:"state" enum:"running,done,partial,failed"`
	Started      time.Time             `json:"started"`
	Finished     time.Time             `json:"finished,omitzero" required:"false"`
	Nodes        []Target              `json:"nodes"`
	Steps        []StepGroup           `json:"steps,omitempty" doc:"In a brief answer."`
}

// The states of a Deployment.
const (
	Running = "running"
	Done    = "done" // every node is ready, or MinNodes are
	Partial = "partial"
	Failed  = "failed"
)

// Target is one node of a deployment.
type Target struct {
	Node     string     `json:"node"`
	Step     string     `json:"step"`
	Since    time.Time  `json:"since"`
	Attempt  int        `json:"attempt,omitempty"`
	Written  int64      `json:"written,omitempty"`
	Total    int64      `json:"total,omitempty"`
	Error    string     `json:"error,omitempty"`
	Sent     int64      `json:"sent" doc:"Bytes of the image that the server sent it. Other nodes may have sent more."`
	Boot     string     `json:"boot,omitempty" enum:"kexec,firmware" doc:"How its system was started."`
	Times    []StepTime `json:"times,omitempty"`
	Hardware *Hardware  `json:"hardware,omitempty" doc:"Of a ready node, once the deployment is over."`
}

// StepTime is the time spent in one step.
type StepTime struct {
	Step    string  `json:"step"`
	Seconds float64 `json:"seconds"`
}

// Stats sums up some deployments.
type Stats struct {
	Deployments int         `json:"deployments"`
	Steps       []StepTime  `json:"steps" doc:"Medians, over the nodes that took the step and became ready."`
	Nodes       []NodeStats `json:"nodes" doc:"Worst first."`
}

// NodeStats is one node's part in Stats.
type NodeStats struct {
	Node        string  `json:"node"`
	Deployments int     `json:"deployments"`
	Failures    int     `json:"failures"`
	Retries     int     `json:"retries"`
	Seconds     float64 `json:"seconds" doc:"The median until ready."`
	Slowness    float64 `json:"slowness" doc:"The median of its time over that of a deployment's median node."`
}

// The steps in which a Target ends.
const (
	StepReady     = "ready"
	StepFailed    = "failed"
	StepCancelled = "cancelled"
)

// Log is a stretch of a deployment's log.
type Log struct {
	Events []Event `json:"events"`
	End    bool    `json:"end" doc:"The deployment is over and there are no later events."`
}

// Event is a line of a Log.
type Event struct {
	ID         int64     `json:"id"`
	Deployment int64     `json:"deployment"`
	Time       time.Time `json:"time"`
	Node       string    `json:"node,omitempty"`
	Step       string    `json:"step,omitempty"`
	Message    string    `json:"message"`
}

// Restored is what became of one version of a backup.
type Restored struct {
	Version string `json:"version"`
	Outcome string `json:"outcome,omitempty" enum:"sound,mended,restored"`
	Error   string `json:"error,omitempty"`
}
