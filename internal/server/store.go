package server

import (
	"context"
	"time"

	"github.com/deployer-hpc/deployer/api"
)

func (s *Server) storeUsage(c *call, _ *struct{}) (all []api.StoreUsage, err error) {
	users := []string{c.user.Name}
	if c.user.Admin {
		users, err = s.db.ImageOwners()
	}
	all = make([]api.StoreUsage, len(users))
	for i := 0; i < len(users) && err == nil; i++ {
		all[i] = api.StoreUsage{User: users[i], Quota: s.site().Quota}
		if user, err := s.users.Load().ByName(c, users[i]); err == nil && user.Admin {
			all[i].Quota = 0
		}
		all[i].Bytes, err = s.catalog.Usage(users[i])
	}
	return all, err
}

func (s *Server) checkStore(c *call, _ *struct{}) (api.StoreCheck, error) { return s.catalog.Check(c) }

func (s *Server) collect(c *call, _ *struct{}) (api.Collected, error) {
	c.note("", "")
	freed, err := s.catalog.Collect()
	return api.Collected{Freed: freed}, err
}

// collectRegularly frees the removed versions that nodes were still running.
func (s *Server) collectRegularly(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(6 * time.Hour):
			if _, err := s.catalog.Collect(); err != nil {
				s.log.Error("cannot collect garbage", "error", err)
			}
		}
	}
}

// steadily keeps garbage collection away from an operation that finds a version and then starts to use it.
func steadily[In, Out any](s *Server, handle func(*call, *In) (Out, error)) func(*call, *In) (Out, error) {
	return func(c *call, in *In) (out Out, err error) {
		err = s.catalog.Store.Steady(func() error {
			out, err = handle(c, in)
			return err
		})
		return out, err
	}
}
