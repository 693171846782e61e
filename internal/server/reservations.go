package server

import (
	"context"
	"fmt"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/reservation"
	"github.com/deployer-hpc/deployer/internal/state"
)

// reservationView shows everyone who has which nodes when, which they need in order to plan.
func (c *call) reservationView(r state.Reservation) api.Reservation {
	view := api.Reservation{
		ID: r.ID, Owner: r.Owner, With: r.With, Nodes: nodeset.Fold(r.Nodes), Start: r.Start, End: r.End,
		State: string(r.Phase), Scheduler: r.Scheduler, Job: r.Job, Mine: r.Includes(c.user.Name),
	}
	if !r.Revoked.IsZero() {
		view.End = r.Revoked
	}
	if view.Mine || c.user.Admin {
		view.Reason, view.Deployment = r.Reason, r.Deployment
	}
	return view
}

// changed answers a call that changed a reservation.
func (c *call) changed(r state.Reservation, err error) (api.Reservation, error) {
	view := c.reservationView(r)
	if err == nil {
		c.note(view.Nodes, fmt.Sprintf("%s, %s to %s", reservation.Describe(r), view.Start.Format(time.RFC3339), view.End.Format(time.RFC3339)))
	}
	return view, err
}

func (s *Server) reserve(c *call, in *body[api.ReserveRequest]) (_ api.Reservation, err error) {
	b := in.Body
	if b.Nodes == "" && b.Count == 0 {
		return api.Reservation{}, fault.Invalid.Errorf("say which nodes, with -n SET or --count N")
	}
	q := reservation.Request{Count: b.Count, Where: b.Where, Same: b.Same, Start: b.Start, Soonest: b.Soonest, Length: b.Length.Duration()}
	if q.Nodes, err = s.nodesOrAll(b.Nodes); err != nil {
		return api.Reservation{}, err
	}
	for _, name := range b.With {
		if err := s.checkUser(c, name); err != nil {
			return api.Reservation{}, err
		}
		q.With = append(q.With, name)
	}
	if b.Deploy != nil {
		plan, err := s.plan(c, *b.Deploy)
		if err != nil {
			return api.Reservation{}, err
		}
		q.Plan = &plan
	}
	return c.changed(s.reservations.Reserve(c.user, q))
}

// checkUser refuses a name that nobody could call the server by.
func (s *Server) checkUser(ctx context.Context, name string) error {
	if tokens, err := s.db.Tokens(name); err != nil || name != "" && len(tokens) > 0 {
		return err
	}
	_, err := s.users.Load().ByName(ctx, name)
	return err
}

func (s *Server) listReservations(c *call, in *struct {
	Since time.Time `query:"since" doc:"Also those that ended after this."`
}) ([]api.Reservation, error) {
	if in.Since.IsZero() {
		in.Since = time.Now()
	}
	all, err := s.db.Reservations(in.Since)
	return convert(all, c.reservationView), err
}

func (s *Server) getReservation(c *call, in *struct {
	ByID
	Wait bool `query:"wait"`
}) (api.Reservation, error) {
	c.park()
	ctx, cancel := context.WithTimeout(c, longPoll)
	if !in.Wait {
		cancel()
	}
	defer cancel()
	r, err := s.reservations.Await(ctx, in.ID)
	return c.reservationView(r), err
}

func (s *Server) extend(c *call, in *struct {
	ByID
	Body api.Length
}) (api.Reservation, error) {
	return c.changed(s.reservations.Extend(c.user, in.ID, in.Body.Duration()))
}

func (s *Server) release(c *call, in *ByID) (api.Reservation, error) {
	return c.changed(s.reservations.Release(c.user, in.ID))
}
