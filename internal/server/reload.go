package server

import (
	"context"
	"time"

	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/fault"
	"github.com/deployer-hpc/deployer/internal/site"
)

// Run serves until ctx ends, and starts over whenever an admin has the site file read again.
func Run(ctx context.Context, o Options) error {
	s, err := Open(o)
	for err == nil {
		if err = s.Serve(ctx); err != nil || ctx.Err() != nil {
			break
		}
		next := o
		next.Site = s.next.Load()
		if s, err = Open(next); err == nil {
			o = next
		} else {
			o.Log.Error("going on with the site as it was", "error", err)
			refused := err.Error()
			if s, err = Open(o); err == nil {
				s.refused = refused
			}
		}
	}
	return err
}

func (s *Server) reload(c *call, _ *struct{}) (done struct{}, _ error) {
	c.note("", "")
	next, err := site.Load(s.site.Path)
	if err == nil {
		err = bootkit.Check(next.KitDir, next.Arches()...)
	}
	if err != nil {
		return done, fault.Invalid.Wrap(err)
	}
	s.next.Store(next)
	time.AfterFunc(100*time.Millisecond, s.stop) // once this is answered
	return done, nil
}
