package server

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/scheduler"
)

// ByKind is exported because huma sees only the exported fields that an input embeds.
type ByKind struct {
	Kind string `path:"kind"`
}

func jobOf(j api.Job) scheduler.Job {
	return scheduler.Job{ID: j.ID, Restart: j.Restart, User: j.User, Nodes: j.Nodes, End: j.End}
}

func (s *Server) jobStart(c *call, in *struct {
	ByKind
	Body api.Job
}) (done struct{}, _ error) {
	jobs, err := s.reservations.Jobs(c.user, in.Kind)
	if err != nil {
		return done, err
	}
	c.park()
	return done, jobs.Start(c, jobOf(in.Body))
}

func (s *Server) jobEnd(c *call, in *struct {
	ByKind
	Body api.JobRun
}) (done struct{}, _ error) {
	jobs, err := s.reservations.Jobs(c.user, in.Kind)
	if err != nil {
		return done, err
	}
	c.park()
	return done, jobs.End(c, in.Body.ID, in.Body.Restart)
}

// pollStamp answers with text, since a JSON number may not hold 64 bits.
func (s *Server) pollStamp(c *call, in *struct {
	ByKind
	Wait int64 `query:"wait_ms" minimum:"0" maximum:"3600000"`
}) (string, error) {
	jobs, err := s.reservations.Jobs(c.user, in.Kind)
	if err != nil {
		return "", err
	}
	c.park()
	stamp, err := jobs.Await(c, time.Duration(in.Wait)*time.Millisecond)
	return fmt.Sprint(stamp), err
}

func (s *Server) pollReport(c *call, in *struct {
	ByKind
	Body api.Report
}) (api.Orders, error) {
	jobs, err := s.reservations.Jobs(c.user, in.Kind)
	if err != nil {
		return api.Orders{}, err
	}
	stamp, err := strconv.ParseInt(in.Body.Stamp, 10, 64)
	if err != nil {
		return api.Orders{}, fault.Invalid.Errorf("%q is not a stamp that this server gave", in.Body.Stamp)
	}
	orders, err := jobs.Sync(c, scheduler.Report{Stamp: stamp, Closed: in.Body.Closed, Jobs: convert(in.Body.Jobs, jobOf)})
	return api.Orders(orders), err
}

func (s *Server) jobReservation(c *call, in *struct {
	ByKind
	Job string `query:"job" required:"true"`
}) (api.Reservation, error) {
	c.park()
	ctx, cancel := context.WithTimeout(c, 2*longPoll)
	defer cancel()
	r, err := s.reservations.OfJob(ctx, in.Kind, in.Job)
	return c.reservationView(r), err
}
