package api

import (
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/capture"
)

// Origin is where a version's image came from.
type Origin struct {
	Source   string    `json:"source,omitempty" doc:"What the build started from, by its digest."`
	Lock     string    `json:"lock,omitempty" doc:"The lock file that it was built with."`
	Snapshot *Captured `json:"snapshot,omitempty"`
	Imported string    `json:"imported,omitempty" doc:"What the file that it was imported from called it."`
}

// Captured is the origin of a snapshot.
type Captured struct {
	Node       string `json:"node"`
	Deployment int64  `json:"deployment"`
	capture.Report
}

// Access is all of a version that can change.
type Access struct {
	Users  []string `json:"users,omitempty"`
	Groups []Group  `json:"groups,omitempty"`
	Pinned bool     `json:"pinned,omitempty"`
	// Cleared says that it has no likely secrets, or that its owner lets them go.
	Cleared bool `json:"cleared,omitempty"`
}

// Group is a group of the server's machine.
type Group struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// VersionRef names a version.
type VersionRef struct {
	Ref string `json:"ref"`
}

// ShareRequest lets others deploy a version, or ends that.
type ShareRequest struct {
	Ref          string   `json:"ref"`
	Users        []string `json:"users,omitempty" maxItems:"1000"`
	Groups       []string `json:"groups,omitempty" maxItems:"100"`
	Revoke       bool     `json:"revoke,omitempty"`
	AllowSecrets bool     `json:"allow_secrets,omitempty"`
}

// PinRequest protects a version from removal, or ends that.
type PinRequest struct {
	Ref    string `json:"ref"`
	Pinned bool   `json:"pinned"`
}

// PublishRequest makes a version the site's.
type PublishRequest struct {
	Ref          string `json:"ref"`
	Name         string `json:"name,omitempty"`
	AllowSecrets bool   `json:"allow_secrets,omitempty"`
}

// Collected is what a removal or a garbage collection came to.
type Collected struct {
	Removed string `json:"removed,omitempty"`
	Freed   int64  `json:"freed"`
}

// StoreUsage is the compressed size of what one user has stored, and the site has not.
type StoreUsage struct {
	User  string `json:"user"`
	Bytes int64  `json:"bytes"`
	Quota int64  `json:"quota,omitempty"`
}

// StoreCheck is the state of the image store.
type StoreCheck struct {
	Images  int      `json:"images"`
	Damaged []Damage `json:"damaged,omitempty"`
}

// Damage is an image that cannot be read whole.
type Damage struct {
	Image    string   `json:"image"`
	Error    string   `json:"error"`
	Versions []string `json:"versions,omitempty"`
}

// SnapshotRequest makes a version of what a node runs.
type SnapshotRequest struct {
	Node        string   `json:"node"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty" maxLength:"500"`
	Exclude     []string `json:"exclude,omitempty" maxItems:"100"`
	OnRelease   bool     `json:"on_release,omitempty"`
	Cancel      bool     `json:"cancel,omitempty" doc:"Give up the snapshot that is to be taken on release."`
}

// Snapshot is what came of a SnapshotRequest. One that is taken later has no version.
type Snapshot struct {
	Version *Version `json:"version,omitempty"`
	Held    bool     `json:"held,omitempty" doc:"The node was held after a snapshot that failed."`
	Changes int      `json:"changes"`
	Sent    int64    `json:"sent"`
	capture.Report
}

// Verified is how a running node differs from its version.
type Verified struct {
	Node        string              `json:"node"`
	Environment string              `json:"environment,omitempty"`
	Count       int                 `json:"count" doc:"Of the differences, of which the first 10,000 are listed."`
	Differences []images.Difference `json:"differences,omitempty"`
	Error       string              `json:"error,omitempty"`
}

// Hardware is a node as a deployment found it.
type Hardware struct {
	Arch   string   `json:"arch,omitempty"`
	CPU    string   `json:"cpu"`
	Cores  int      `json:"cores"`
	Memory int64    `json:"memory"`
	Disks  []string `json:"disks,omitempty" doc:"The size and model of each."`
}
