package state

import (
	"cmp"
	"database/sql"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
)

// SiteOwner owns the versions that everyone may deploy.
const SiteOwner = ""

// Version is one environment as it was registered. Only Access and Removed ever change.
type Version struct {
	ID          int64
	Owner, Name string
	Number      int
	Digest      string // covers Image and Settings
	Image       string
	Description string
	Source      string            // HCL
	Vars        map[string]string // those that the image was built with
	Settings    environments.Settings
	Parent      string                // the reference of the version that it extends
	Inherited   environments.Settings // the parent's, which are part of Settings
	Shipped     bool                  // the source came with deployer
	Author      string
	Created     time.Time
	Origin      api.Origin
	Access      api.Access
	Removed     bool
}

const versionColumns = "owner, name, number, digest, image, description, source, vars, settings, shipped, author, created, parent, inherited, origin, access, removed"

func (v *Version) columns() []any {
	return []any{&v.ID, &v.Owner, &v.Name, &v.Number, &v.Digest, &v.Image, &v.Description, &v.Source,
		jsonColumn(&v.Vars), jsonColumn(&v.Settings), &v.Shipped, &v.Author, timeColumn{&v.Created}, &v.Parent, jsonColumn(&v.Inherited),
		jsonColumn(&v.Origin), jsonColumn(&v.Access), &v.Removed}
}

func versions(q querier, where string, args ...any) ([]Version, error) {
	return query(q, (*Version).columns, "SELECT id, "+versionColumns+" FROM versions WHERE "+where, args...)
}

// Versions returns all that are not removed, each environment's newest first.
func (db *DB) Versions() ([]Version, error) {
	db.mu.RLock()
	load := db.versions
	db.mu.RUnlock()
	all, err := load()
	if err != nil {
		db.forgetVersions()
	}
	return slices.Clone(all), err
}

func (db *DB) forgetVersions() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.versions = sync.OnceValues(func() ([]Version, error) { return versions(db.sql, "NOT removed ORDER BY name, owner, number DESC") })
}

func (db *DB) changeVersions(do func(*writer) error) error {
	defer db.forgetVersions()
	return db.transaction(do)
}

// VersionText returns how many bytes the definitions of an author's versions take.
func (db *DB) VersionText(author string) (size int64, err error) {
	err = db.sql.QueryRow(`SELECT coalesce(sum(1024 + octet_length(source) + octet_length(origin) + octet_length(settings) + octet_length(inherited) + octet_length(vars)), 0)
		FROM versions WHERE author = ? AND NOT removed`, author).Scan(&size)
	return size, err
}

// Version returns the version with an ID that the database gave out.
func (db *DB) Version(id int64) (Version, error) {
	found, err := versions(db.sql, "id = ?", id)
	if err == nil && len(found) == 0 {
		err = sql.ErrNoRows
	}
	if err != nil {
		return Version{}, err
	}
	return found[0], nil
}

// AddVersion stores v as its environment's next version, unless the newest one is the same.
func (db *DB) AddVersion(v Version) (Version, error) {
	err := db.changeVersions(func(tx *writer) error {
		newest, err := versions(tx, "owner = ? AND name = ? ORDER BY number DESC LIMIT 1", v.Owner, v.Name)
		if err != nil {
			return err
		}
		v.Number = 1
		for _, old := range newest {
			if !old.Removed && old.Digest == v.Digest && old.Source == v.Source && old.Origin.Lock == v.Origin.Lock && maps.Equal(old.Vars, v.Vars) {
				v = old
				return nil
			}
			v.Number = old.Number + 1
		}
		values := v.columns()[1:]
		return tx.insert(&v.ID, "versions", versionColumns, values...)
	})
	return v, err
}

// UpdateAccess changes who has a version, or whether it is pinned.
func (db *DB) UpdateAccess(id int64, change func(*api.Access)) (v Version, err error) {
	err = db.changeVersions(func(tx *writer) error {
		if v, err = liveVersion(tx, id); err != nil {
			return err
		}
		change(&v.Access)
		return tx.exec("UPDATE versions SET access = ? WHERE id = ?", jsonColumn(&v.Access), id)
	})
	return v, err
}

func liveVersion(q querier, id int64) (Version, error) {
	found, err := versions(q, "id = ? AND NOT removed", id)
	if len(found) == 0 {
		return Version{}, cmp.Or(err, fault.NotFound.Errorf("that version has been removed"))
	}
	return found[0], err
}

// RemoveVersion also forgets its author's upload, unless another version of theirs has that image.
func (db *DB) RemoveVersion(id int64) error {
	return db.changeVersions(func(tx *writer) error {
		v, err := liveVersion(tx, id)
		if err != nil {
			return err
		} else if v.Access.Pinned {
			return fault.Conflict.Errorf("%s@%d is pinned; `deployer env unpin` allows its removal", v.Name, v.Number)
		}
		if err := tx.exec("UPDATE versions SET removed = 1 WHERE id = ?", id); err != nil {
			return err
		}
		return tx.exec(`DELETE FROM images WHERE digest = ?1 AND owner = ?2
			AND NOT EXISTS (SELECT 1 FROM versions WHERE image = ?1 AND author = ?2 AND NOT removed)`, v.Image, v.Author)
	})
}
