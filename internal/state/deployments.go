package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/system"
)

// Step is where a node is in a deployment.
type Step string

// The steps, in order. A node ends in one of the last three.
const (
	Pending     Step = "pending"
	Skip        Step = "skip"     // it runs the same system already
	Warmboot    Step = "warmboot" // its system starts the boot kit by kexec
	Power       Step = "power"    // the BMC restarts it
	Firmware    Step = "firmware" // until it asks what to boot
	Netboot     Step = "netboot"  // it loads and starts the boot kit
	Inspect     Step = "inspect"
	Erase       Step = "erase"
	Write       Step = "write"
	Configure   Step = "configure" // in place of Write, when only the settings change
	Kexec       Step = "kexec"
	Reboot      Step = "reboot" // through firmware, where kexec does not work or is not wanted
	Check       Step = "check"  // that the settings took
	Postinstall Step = "postinstall"

	Ready     Step = "ready"
	Failed    Step = "failed"
	Cancelled Step = "cancelled"
)

// Steps are those that take time, in order.
var Steps = []Step{Skip, Warmboot, Power, Firmware, Netboot, Inspect, Erase, Write, Configure, Kexec, Reboot, Check, Postinstall}

// Final tells whether a node goes no further.
func (s Step) Final() bool { return s == Ready || s == Failed || s == Cancelled }

// Deployment is a request to put a version on some nodes.
type Deployment struct {
	ID           int64
	Owner        string
	Holder       Holder
	Version      int64
	Vars         map[string]string
	Settings     environments.Settings // the version's, with Vars applied
	Keys         []string              // that open root
	ClusterKey   string                // by which the nodes reach each other
	MinNodes     int
	Cold         bool // start the system through firmware
	SkipDeployed bool
	SettingsOnly bool
	Account      *system.Account // the owner's, if the settings ask for it
	Started      time.Time
	Finished     time.Time // zero while it runs
}

// Target is one node of a deployment.
type Target struct {
	Node     string
	Step     Step
	Attempt  int
	Error    string
	Since    time.Time
	Spent    map[Step]time.Duration // in the steps that are over
	Sent     int64                  // bytes of the image
	Hardware *api.Hardware          // once it is ready
}

// Total is the time of all the steps that are over.
func (t Target) Total() (total time.Duration) {
	for _, spent := range t.Spent {
		total += spent
	}
	return total
}

const targetColumns = "node, step, attempt, error, since, spent, sent, hardware"

func (t *Target) columns() []any {
	return []any{&t.Node, &t.Step, &t.Attempt, &t.Error, timeColumn{&t.Since}, jsonColumn(&t.Spent), &t.Sent, jsonColumn(&t.Hardware)}
}

const deploymentColumns = "owner, holder, version, vars, settings, keys, cluster_key, min_nodes, cold, skip, started, finished, settings_only, account"

func (d *Deployment) columns() []any {
	return []any{&d.ID, &d.Owner, &d.Holder, &d.Version, jsonColumn(&d.Vars), jsonColumn(&d.Settings), jsonColumn(&d.Keys),
		&d.ClusterKey, &d.MinNodes, &d.Cold, &d.SkipDeployed, timeColumn{&d.Started}, timeColumn{&d.Finished}, &d.SettingsOnly, jsonColumn(&d.Account)}
}

func (db *DB) deployments(where string, args ...any) ([]Deployment, error) {
	return query(db.sql, (*Deployment).columns, "SELECT id, "+deploymentColumns+" FROM deployments WHERE "+where, args...)
}

// Deployment returns one deployment.
func (db *DB) Deployment(id int64) (Deployment, error) {
	found, err := db.deployments("id = ?", id)
	if err != nil {
		return Deployment{}, err
	}
	if len(found) == 0 {
		return Deployment{}, fault.NotFound.Errorf("there is no deployment %d; `deployer status --all` lists them", id)
	}
	return found[0], nil
}

// RecentDeployments returns up to limit deployments, newest first, of one owner or (if that is empty) of all.
func (db *DB) RecentDeployments(owner string, limit int) ([]Deployment, error) {
	return db.deployments("? IN ('', owner) ORDER BY id DESC LIMIT ?", owner, limit)
}

// FirstDeployment returns the ID of a holder's first deployment, or 0.
func (db *DB) FirstDeployment(holder Holder) (id int64, err error) {
	err = db.sql.QueryRow("SELECT coalesce(min(id), 0) FROM deployments WHERE holder = ?", holder).Scan(&id)
	return id, err
}

// UnfinishedDeployments returns those that were running when the server stopped.
func (db *DB) UnfinishedDeployments() ([]Deployment, error) {
	return db.deployments("finished = 0 ORDER BY id")
}

// StartDeployment stores d, or reopens it if it has an ID, with nodes pending.
func (db *DB) StartDeployment(d *Deployment, nodes []string) error {
	d.Finished = time.Time{}
	defer func() { db.forgetTargets(d.ID) }()
	return db.transaction(func(tx *writer) (err error) {
		if values := d.columns()[1:]; d.ID == 0 {
			err = tx.insert(&d.ID, "deployments", deploymentColumns, values...)
		} else {
			err = tx.exec("UPDATE deployments SET finished = 0, min_nodes = ? WHERE id = ?", d.MinNodes, d.ID)
		}
		for i := 0; i < len(nodes) && err == nil; i++ {
			err = putTarget(tx, d.ID, Target{Node: nodes[i], Step: Pending, Since: time.Now()})
		}
		return err
	})
}

// FinishDeployment marks a deployment as over, with a last line in its log.
func (db *DB) FinishDeployment(id int64, message string) error {
	defer db.forgetTargets(id)
	return db.transaction(func(tx *writer) error {
		now := time.Now()
		if err := tx.exec("UPDATE deployments SET finished = ? WHERE id = ?", now.UnixNano(), id); err != nil {
			return err
		}
		return addEvent(tx, id, Event{Time: now, Message: message})
	})
}

// Targets returns the nodes of a deployment, in order. Their maps may be shared.
func (db *DB) Targets(deployment int64) ([]Target, error) {
	db.mu.RLock()
	targets := slices.Clone(db.running[deployment])
	if db.mu.RUnlock(); targets != nil {
		return targets, nil
	}
	targets, err := query(db.sql, (*Target).columns, "SELECT "+targetColumns+" FROM targets WHERE deployment = ?", deployment)
	slices.SortFunc(targets, inOrder)
	return targets, err
}

func inOrder(a, b Target) int { return nodeset.Compare(a.Node, b.Node) }

// KeepTargets is Targets for a deployment that is about to advance. They stay in memory until it is finished.
func (db *DB) KeepTargets(deployment int64) ([]Target, error) {
	targets, err := db.Targets(deployment)
	if err == nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.running[deployment] = slices.Clone(targets)
	}
	return targets, err
}

func (db *DB) forgetTargets(deployment int64) {
	db.mu.Lock()
	defer db.mu.Unlock()
	delete(db.running, deployment)
}

// Advance records that a node reached a step, and logs it. t.Spent must not change afterwards.
func (db *DB) Advance(deployment int64, t Target, message string) error {
	if err := db.transaction(func(tx *writer) error {
		return cmp.Or(putTarget(tx, deployment, t), addEvent(tx, deployment, Event{Node: t.Node, Time: t.Since, Step: t.Step, Message: message}))
	}); err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if i, ok := slices.BinarySearchFunc(db.running[deployment], t, inOrder); ok {
		db.running[deployment][i] = t
	}
	return nil
}

// Visit is a Target with its deployment.
type Visit struct {
	Target
	Deployment int64
}

// History returns a node's latest deployments, newest first.
func (db *DB) History(node string, limit int) ([]Visit, error) {
	return query(db.sql, func(v *Visit) []any { return append(v.columns(), &v.Deployment) },
		"SELECT "+targetColumns+", deployment FROM targets WHERE node = ? ORDER BY deployment DESC LIMIT ?", node, limit)
}

func putTarget(tx *writer, deployment int64, t Target) error {
	values := append(t.columns(), deployment)
	return tx.exec("INSERT OR REPLACE INTO targets ("+targetColumns+", deployment) VALUES "+placeholders(values), values...)
}
