package state

import (
	"hash/crc32"
	"maps"
	"reflect"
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

func (db *DB) loadNodes() error {
	list, err := query(db.sql, (*Node).columns, "SELECT "+nodeColumns+" FROM nodes")
	db.nodes = make(map[string]Node, len(list))
	for _, n := range list {
		db.nodes[n.Name] = n
	}
	return err
}

// Nodes returns every node that has a record, by name.
func (db *DB) Nodes() map[string]Node {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return maps.Clone(db.nodes)
}

// Node returns a node's record, which is empty at first. What its fields point to is shared: replace it, never change it.
func (db *DB) Node(name string) Node {
	db.mu.RLock()
	defer db.mu.RUnlock()
	n := db.nodes[name]
	n.Name = name
	return n
}

// UpdateNode changes a node's record atomically. Nobody sees the change before it is on the disk.
func (db *DB) UpdateNode(name string, change func(*Node)) error {
	turn := &db.nodeTurns[crc32.ChecksumIEEE([]byte(name))%uint32(len(db.nodeTurns))]
	turn.Lock()
	defer turn.Unlock()
	old := db.Node(name)
	n := old
	if change(&n); reflect.DeepEqual(n, old) {
		return nil
	}
	if err := db.write("INSERT OR REPLACE INTO nodes ("+nodeColumns+") VALUES "+placeholders(n.columns()), n.columns()...); err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.nodes[name] = n
	return nil
}
