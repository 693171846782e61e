package state

import "time"

// Image is an upload.
type Image struct {
	Digest, Recipe string
}

// AddImage records that owner uploaded an image, built from the recipe with the given key.
func (db *DB) AddImage(digest, owner, recipe string) error {
	return db.write("INSERT INTO images (digest, owner, recipe, created) VALUES (?, ?, ?, ?)", digest, owner, recipe, time.Now().UnixNano())
}

// Images returns, newest first, the images that user may build on: their own,
// and those of the site's versions. Another user's claim about a recipe counts for nothing.
func (db *DB) Images(user string) ([]Image, error) {
	return query(db.sql, func(i *Image) []any { return []any{&i.Digest, &i.Recipe} }, `
		SELECT digest, recipe FROM images
		WHERE owner = ? OR EXISTS (
			SELECT 1 FROM versions WHERE versions.owner = ? AND versions.image = images.digest AND versions.author = images.owner AND NOT removed)
		ORDER BY id DESC`, user, SiteOwner)
}

func (db *DB) texts(text string, args ...any) ([]string, error) {
	return query(db.sql, func(s *string) []any { return []any{s} }, text, args...)
}

// ImagesOf returns the digests of what a user, or SiteOwner, has uploaded or registered.
func (db *DB) ImagesOf(owner string) ([]string, error) {
	return db.texts("SELECT digest FROM images WHERE owner = ?1 UNION SELECT image FROM versions WHERE owner = ?1 AND NOT removed", owner)
}

// ImageOwners returns the users for whom ImagesOf has any.
func (db *DB) ImageOwners() ([]string, error) {
	return db.texts("SELECT owner FROM images UNION SELECT owner FROM versions WHERE owner != ? AND NOT removed ORDER BY 1", SiteOwner)
}

// ForgetUploads drops those from before a time that no version came of.
func (db *DB) ForgetUploads(before time.Time) error {
	return db.write(`DELETE FROM images WHERE created < ? AND NOT EXISTS (
		SELECT 1 FROM versions WHERE image = images.digest AND author = images.owner AND NOT removed)`, before.UnixNano())
}

// NeededImages returns the digests of uploads, of versions, and of the removed versions that
// a node still runs, that are being deployed, or that a reservation is to begin with.
func (db *DB) NeededImages() ([]string, error) {
	return db.texts(`SELECT digest FROM images UNION SELECT image FROM versions WHERE NOT removed
		OR id IN (SELECT version FROM deployments WHERE finished = 0 OR id IN (SELECT deployment FROM nodes))
		OR id IN (SELECT plan ->> 'Version' FROM reservations WHERE phase != ?)`, Ended)
}
