package state

import (
	"database/sql"

	"github.com/deployer-hpc/deployer/internal/agentapi"
)

// Node is what the server has learnt about a node of the site file.
type Node struct {
	Name     string
	Hardware *agentapi.Hardware // as last reported
	// Adopted holds the IDs of the disks that the node had when it was adopted. It is empty until then.
	Adopted    []string
	Writable   []string // those of them whose data was given up
	Quarantine string   // why the node may not be used
	Boot       string   // of the agent that runs there, if one does

	// Deployment is the one whose system is on the disk, and HostKey is that system's.
	Deployment int64
	HostKey    string

	NoKexec []string // kernel versions that boot here only through firmware
	Problem string   // why the last deployment failed
}

const nodeColumns = "name, hardware, adopted, writable, quarantine, boot, deployment, host_key, no_kexec, problem"

func (n *Node) columns() []any {
	return []any{&n.Name, jsonColumn(&n.Hardware), jsonColumn(&n.Adopted), jsonColumn(&n.Writable), &n.Quarantine, &n.Boot,
		&n.Deployment, &n.HostKey, jsonColumn(&n.NoKexec), &n.Problem}
}

// Nodes returns every node that has a record, by name.
func (db *DB) Nodes() (map[string]Node, error) {
	list, err := query(db.sql, (*Node).columns, "SELECT "+nodeColumns+" FROM nodes")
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
