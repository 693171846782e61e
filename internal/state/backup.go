package state

import (
	"cmp"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
)

// CopyTo writes the database, as it is at one moment, to a file that is empty or does not exist.
func (db *DB) CopyTo(path string) error {
	_, err := db.sql.Exec("VACUUM INTO ?", path)
	return err
}

// Distrust is for a database from a backup: anyone may have had any node since, and any token may have been revoked.
func (db *DB) Distrust() error {
	for name, n := range db.Nodes() {
		if err := db.UpdateNode(name, func(r *Node) {
			*r = Node{Name: name, Hardware: n.Hardware, Adopted: n.Adopted, Writable: n.Writable, Quarantine: n.Quarantine,
				Drained: n.Drained, CleanTime: n.CleanTime, NoKexec: n.NoKexec}
			if len(n.Adopted) > 0 {
				r.Holder, r.Secrets = Admins, true
			}
		}); err != nil {
			return err
		}
	}
	now := time.Now().UnixNano()
	return db.transaction(func(tx *writer) error {
		return cmp.Or(
			tx.exec("DELETE FROM tokens"),
			tx.exec("UPDATE targets SET step = ?1 WHERE step NOT IN (?1, ?2, ?3)", Cancelled, Ready, Failed),
			tx.exec("UPDATE deployments SET finished = ? WHERE finished = 0", now),
			tx.exec(`UPDATE reservations SET phase = ?1, revoked = ?2, plan = 'null', reason = 'the server was restored from a backup'
				WHERE phase != ?1 AND (granted != 0 OR starts < ?2)`, Ended, now))
	})
}

// RestoreVersion brings a version of a backup back under its number, and tells whether it was missing.
func (db *DB) RestoreVersion(v Version) (missing bool, _ error) {
	err := db.changeVersions(func(tx *writer) error {
		found, err := versions(tx, "owner = ? AND name = ? AND number = ?", v.Owner, v.Name, v.Number)
		switch {
		case err != nil:
			return err
		case len(found) == 0:
			missing, v.Access = true, api.Access{Pinned: v.Access.Pinned} // its owner may have taken a share back
			return tx.insert(&v.ID, "versions", versionColumns, v.columns()[1:]...)
		case found[0].Digest != v.Digest:
			return fault.Conflict.Errorf("the server has another version under that name and number")
		}
		missing = found[0].Removed
		return tx.exec("UPDATE versions SET removed = 0, access = '{}' WHERE id = ? AND removed", found[0].ID)
	})
	return missing, err
}
