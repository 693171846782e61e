package state

import (
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
)

// Phase is where a reservation is in its life.
type Phase string

// The phases, in order. Only Active gives any right.
const (
	Waiting Phase = "waiting" // for its time, or for clean nodes
	Active  Phase = "active"
	Ending  Phase = "ending" // its nodes are being taken back
	Ended   Phase = "ended"
)

// Reservation is a user, a set of nodes and a span of time.
type Reservation struct {
	ID      int64
	Owner   string
	With    []string // users who share it
	Nodes   []string
	Start   time.Time
	End     time.Time // zero for a job without a limit
	Phase   Phase
	Reason  string // why it ended
	Created time.Time
	Granted time.Time // when it took its nodes
	Revoked time.Time

	// Scheduler, Job and Restart name the run of a batch job that it stands for.
	Scheduler, Job string
	Restart        int

	// Plan is to be deployed when it starts, and Deployment is what came of that.
	Plan       *Deployment
	Deployment int64
}

// Includes tells whether user owns or shares r.
func (r Reservation) Includes(user string) bool {
	return r.Owner == user || slices.Contains(r.With, user)
}

const reservationColumns = "owner, members, nodes, starts, ends, phase, reason, created, granted, revoked, scheduler, job, restart, plan, deployment"

func (r *Reservation) columns() []any {
	return []any{&r.ID, &r.Owner, jsonColumn(&r.With), jsonColumn(&r.Nodes), timeColumn{&r.Start}, timeColumn{&r.End}, &r.Phase, &r.Reason,
		timeColumn{&r.Created}, timeColumn{&r.Granted}, timeColumn{&r.Revoked}, &r.Scheduler, &r.Job, &r.Restart, jsonColumn(&r.Plan), &r.Deployment}
}

func (db *DB) reservations(where string, args ...any) ([]Reservation, error) {
	return query(db.sql, (*Reservation).columns, "SELECT id, "+reservationColumns+" FROM reservations WHERE "+where, args...)
}

// Reservation returns one reservation.
func (db *DB) Reservation(id int64) (Reservation, error) {
	found, err := db.reservations("id = ?", id)
	if err != nil {
		return Reservation{}, err
	}
	if len(found) == 0 {
		return Reservation{}, fault.NotFound.Errorf("there is no reservation %d; `deployer reservations` lists them", id)
	}
	return found[0], nil
}

// Reservations returns, by start, those that have not ended, and those that were revoked after since.
func (db *DB) Reservations(since time.Time) ([]Reservation, error) {
	return db.reservations("phase != ? OR revoked > ? ORDER BY starts, id", Ended, timeColumn{&since})
}

// JobReservations returns those of every run of a job, oldest first, less those whose End and Revoked both lie before since.
func (db *DB) JobReservations(scheduler, job string, since time.Time) ([]Reservation, error) {
	return db.reservations("scheduler = ? AND job = ? AND (phase != ? OR max(revoked, ends) > ?) ORDER BY id", scheduler, job, Ended, since.UnixNano())
}

// SaveReservations stores all of rs or none, and gives an ID to each that has none.
func (db *DB) SaveReservations(rs ...*Reservation) error {
	return db.transaction(func(tx *writer) (err error) {
		for i := 0; i < len(rs) && err == nil; i++ {
			r := rs[i]
			if values := r.columns()[1:]; r.ID == 0 {
				err = tx.insert(&r.ID, "reservations", reservationColumns, values...)
			} else {
				err = tx.exec("UPDATE reservations SET ("+reservationColumns+") = "+placeholders(values)+" WHERE id = ?", append(values, r.ID)...)
			}
		}
		return err
	})
}
