package client

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/scheduler"
)

// Reserve books nodes.
func (c *Client) Reserve(ctx context.Context, r api.ReserveRequest) (api.Reservation, error) {
	return post[api.Reservation](ctx, c, "/reservations", r)
}

// Reservations returns everyone's that are not over, and those that ended after since, unless that is zero.
func (c *Client) Reservations(ctx context.Context, since time.Time) ([]api.Reservation, error) {
	return get[[]api.Reservation](ctx, c, "/reservations", withTime(url.Values{}, "since", since))
}

// Reservation returns one. With wait, it waits a while for it to start.
func (c *Client) Reservation(ctx context.Context, id int64, wait bool) (api.Reservation, error) {
	return get[api.Reservation](ctx, c, fmt.Sprint("/reservations/", id), url.Values{"wait": {strconv.FormatBool(wait)}})
}

// JobReservation returns that of a batch job.
func (c *Client) JobReservation(ctx context.Context, kind, id string) (api.Reservation, error) {
	return get[api.Reservation](ctx, c, "/schedulers/"+kind+"/reservation", url.Values{"job": {id}})
}

// Extend adds time to a reservation.
func (c *Client) Extend(ctx context.Context, id int64, by time.Duration) (api.Reservation, error) {
	return post[api.Reservation](ctx, c, fmt.Sprint("/reservations/", id, "/extend"), api.LengthOf(by))
}

// Release ends a reservation.
func (c *Client) Release(ctx context.Context, id int64) (api.Reservation, error) {
	return post[api.Reservation](ctx, c, fmt.Sprint("/reservations/", id, "/release"), struct{}{})
}

func withTime(query url.Values, name string, t time.Time) url.Values {
	if !t.IsZero() {
		query.Set(name, t.Format(time.RFC3339Nano))
	}
	return query
}

// Scheduler returns the server as a scheduler's hooks and poll call it.
func (c *Client) Scheduler(kind string) scheduler.Server { return jobs{c, "/schedulers/" + kind} }

type jobs struct {
	*Client
	path string
}

func jobView(j scheduler.Job) api.Job {
	return api.Job{ID: j.ID, Restart: j.Restart, User: j.User, Nodes: j.Nodes, End: j.End}
}

func (s jobs) Start(ctx context.Context, job scheduler.Job) error {
	_, err := post[struct{}](ctx, s.Client, s.path+"/start", jobView(job))
	return err
}

func (s jobs) End(ctx context.Context, id string, restart int) error {
	_, err := post[struct{}](ctx, s.Client, s.path+"/end", api.JobRun{ID: id, Restart: restart})
	return err
}

func (s jobs) Await(ctx context.Context, limit time.Duration) (int64, error) {
	stamp, err := get[string](ctx, s.Client, s.path+"/stamp", url.Values{"wait_ms": {fmt.Sprint(max(limit, 0).Milliseconds())}})
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(stamp, 10, 64)
}

func (s jobs) Sync(ctx context.Context, r scheduler.Report) (scheduler.Orders, error) {
	report := api.Report{Stamp: fmt.Sprint(r.Stamp), Closed: r.Closed}
	for _, job := range r.Jobs {
		report.Jobs = append(report.Jobs, jobView(job))
	}
	orders, err := post[api.Orders](ctx, s.Client, s.path+"/report", report)
	return scheduler.Orders(orders), err
}
