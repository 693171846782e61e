package client

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/scheduler"
)

// OwnJob returns the reservation of the batch job that this process runs in, or nil.
func (c *Client) OwnJob(ctx context.Context) (*api.Reservation, error) {
	kind, id, ok := scheduler.CurrentJob(os.Getenv)
	if !ok {
		return nil, nil
	}
	r, err := c.JobReservation(ctx, kind, id)
	if fault.KindOf(err) == fault.NotFound { // an ordinary job
		return nil, nil
	}
	return &r, err
}

// Current returns the reservation with an ID or, for 0, that of the caller's job
// or else their only one. One that is yet to start counts only if there is no other.
func (c *Client) Current(ctx context.Context, id int64) (api.Reservation, error) {
	if id != 0 {
		return c.Reservation(ctx, id, false)
	}
	if r, err := c.OwnJob(ctx); err != nil {
		return api.Reservation{}, err
	} else if r != nil {
		return *r, nil
	}
	all, err := c.Reservations(ctx, time.Time{})
	if err != nil {
		return api.Reservation{}, err
	}
	own := slices.DeleteFunc(all, func(r api.Reservation) bool { return !r.Mine || r.State != api.Waiting && r.State != api.Active })
	if begun := slices.DeleteFunc(slices.Clone(own), func(r api.Reservation) bool { return r.Start.After(time.Now()) && r.State != api.Active }); len(begun) > 0 {
		own = begun
	}
	if len(own) == 0 {
		return api.Reservation{}, fault.Invalid.Errorf("you have no reservation; make one with `deployer reserve`")
	} else if len(own) == 1 {
		return own[0], nil
	}
	var choices []string
	for _, r := range own {
		choices = append(choices, fmt.Sprintf("-r %d (%s)", r.ID, r.Nodes))
	}
	return api.Reservation{}, fault.Invalid.Errorf("you have several reservations; choose with %s", strings.Join(choices, " or "))
}

// AwaitStart returns r once it is active, and fails if it ends instead. It calls waiting if that takes a while.
func (c *Client) AwaitStart(ctx context.Context, r api.Reservation, waiting func()) (_ api.Reservation, err error) {
	defer time.AfterFunc(2*time.Second, waiting).Stop()
	for id := r.ID; r.State == api.Waiting; {
		if r, err = Patiently(ctx, func() (api.Reservation, error) { return c.Reservation(ctx, id, true) }); err != nil {
			return r, err
		}
	}
	if r.State != api.Active {
		return r, fault.Forbidden.Errorf("reservation %d has ended: %s", r.ID, r.Reason)
	}
	return r, nil
}
