package state

import (
	"database/sql"
	"maps"
	"time"

	"github.com/deployer-hpc/deployer/environments"
)

// SiteOwner owns the versions that everyone may deploy.
const SiteOwner = ""

// Version is one environment as it was registered. It never changes.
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
}

const versionColumns = "owner, name, number, digest, image, description, source, vars, settings, shipped, author, created, parent, inherited"

func (v *Version) columns() []any {
	return []any{&v.ID, &v.Owner, &v.Name, &v.Number, &v.Digest, &v.Image, &v.Description, &v.Source,
		jsonColumn(&v.Vars), jsonColumn(&v.Settings), &v.Shipped, &v.Author, timeColumn{&v.Created}, &v.Parent, jsonColumn(&v.Inherited)}
}

func versions(q querier, where string, args ...any) ([]Version, error) {
	return query(q, (*Version).columns, "SELECT id, "+versionColumns+" FROM versions WHERE "+where, args...)
}

// Versions returns all versions, each environment's newest first.
func (db *DB) Versions() ([]Version, error) {
	return versions(db.sql, "true ORDER BY name, owner, number DESC")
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
	err := db.transaction(func(tx *sql.Tx) error {
		newest, err := versions(tx, "owner = ? AND name = ? ORDER BY number DESC LIMIT 1", v.Owner, v.Name)
		if err != nil {
			return err
		}
		v.Number = 1
		for _, old := range newest {
			if old.Digest == v.Digest && old.Source == v.Source && maps.Equal(old.Vars, v.Vars) {
				v = old
				return nil
			}
			v.Number = old.Number + 1
		}
		values := v.columns()[1:]
		return tx.QueryRow("INSERT INTO versions ("+versionColumns+") VALUES "+placeholders(values)+" RETURNING id", values...).Scan(&v.ID)
	})
	return v, err
}

// AddImage records that owner uploaded an image, built from the recipe with the given key.
func (db *DB) AddImage(digest, owner, recipe string) error {
	_, err := db.sql.Exec("INSERT INTO images (digest, owner, recipe, created) VALUES (?, ?, ?, ?)", digest, owner, recipe, time.Now().UnixNano())
	return err
}

// Image is an upload.
type Image struct {
	Digest, Recipe string
}

// Images returns, newest first, the images that user may build on: their own,
// and those of the site's versions. Another user's claim about a recipe counts for nothing.
func (db *DB) Images(user string) ([]Image, error) {
	return query(db.sql, func(i *Image) []any { return []any{&i.Digest, &i.Recipe} }, `
		SELECT digest, recipe FROM images
		WHERE owner = ? OR EXISTS (
			SELECT 1 FROM versions WHERE versions.owner = ? AND versions.image = images.digest AND versions.author = images.owner)
		ORDER BY id DESC`, user, SiteOwner)
}
