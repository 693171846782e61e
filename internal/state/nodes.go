package state

import (
	"database/sql"
	"time"

	"github.com/deployer-hpc/deployer/internal/agentapi"
)

// Holder is whose content a node has: a reservation's, by its ID, or one of these.
type Holder int64

// The holders that are not reservations.
const (
	Nobody     Holder = 0
	Admins     Holder = -1 // an admin's deployment outside any reservation, or the data that the node came with
	SiteSystem Holder = -2 // the environment that idle nodes run, in which no user has root
)

// Private tells whether a node must be erased before another holder may have it.
func (h Holder) Private() bool { return h != Nobody && h != SiteSystem }

// Node is what the server has learnt about a node of the site file.
type Node struct {
	Name     string
	Hardware *agentapi.Hardware // as last reported
	// Adopted holds the IDs of the disks that the node had when it was adopted. It is empty until then.
	Adopted    []string
	Writable   []string // those of them whose data was given up
	Quarantine string   // why the node may not be used
	Drained    string   // why an admin withholds it from new reservations
	Boot       string   // of the agent that runs there, if one does

	// Deployment is the one whose system is on the disk, and HostKey is that system's.
	Deployment int64
	HostKey    string
	RescueKey  string // the host key of the rescue system, while that runs

	Image     string // the digest of the last one that its disk was given
	Holder    Holder
	Secrets   bool          // of the site's are on its disk
	Cleaning  bool          // it is owed a cleaning, which a quarantine only puts off
	CleanTime time.Duration // of the last one that erased it

	NoKexec []string // kernel versions that boot here only through firmware
	Problem string   // why the last deployment failed

	Snapshot *Snapshot // to take before it is erased
}

// Snapshot is one that a user has asked for.
type Snapshot struct {
	Owner             string
	Admin             bool
	Holder            Holder
	Name, Description string
	Exclude           []string

	Failed    bool      // at the last try
	HeldUntil time.Time // set by the first failure
}

// OwesSnapshot tells whether the system that a snapshot was asked of is on the disk.
func (n Node) OwesSnapshot() bool {
	return n.Snapshot != nil && n.Snapshot.Holder == n.Holder && n.Holder.Private() && n.HostKey != ""
}

const nodeColumns = "name, hardware, adopted, writable, quarantine, boot, deployment, host_key, no_kexec, problem, drained, holder, cleaning, clean_time, image, secrets, snapshot, rescue_key"

func (n *Node) columns() []any {
	return []any{&n.Name, jsonColumn(&n.Hardware), jsonColumn(&n.Adopted), jsonColumn(&n.Writable), &n.Quarantine, &n.Boot,
		&n.Deployment, &n.HostKey, jsonColumn(&n.NoKexec), &n.Problem, &n.Drained, &n.Holder, &n.Cleaning, &n.CleanTime, &n.Image, &n.Secrets,
		jsonColumn(&n.Snapshot), &n.RescueKey}
}

// Nodes returns every node that has a record, by name.
func (db *DB) Nodes() (map[string]Node, error) { return db.nodes("true") }

// NodesNamed is Nodes for some of them.
func (db *DB) NodesNamed(names []string) (map[string]Node, error) {
	return db.nodes("name IN (SELECT value FROM json_each(?))", jsonColumn(&names))
}

func (db *DB) nodes(where string, args ...any) (map[string]Node, error) {
	list, err := query(db.sql, (*Node).columns, "SELECT "+nodeColumns+" FROM nodes WHERE "+where, args...)
	byName := make(map[string]Node, len(list))
	for _, n := range list {
		byName[n.Name] = n
	}
	return byName, err
}

// Node returns a node's record, which is empty at first.
func (db *DB) Node(name string) (Node, error) { return loadNode(db.sql, name) }

func loadNode(q querier, name string) (Node, error) {
	list, err := query(q, (*Node).columns, "SELECT "+nodeColumns+" FROM nodes WHERE name = ?", name)
	if len(list) == 0 {
		return Node{Name: name}, err
	}
	return list[0], nil
}

// UpdateNode changes a node's record atomically.
func (db *DB) UpdateNode(name string, change func(*Node)) error {
	return db.transaction(func(tx *sql.Tx) error {
		n, err := loadNode(tx, name)
		if err != nil {
			return err
		}
		change(&n)
		_, err = tx.Exec("INSERT OR REPLACE INTO nodes ("+nodeColumns+") VALUES "+placeholders(n.columns()), n.columns()...)
		return err
	})
}
