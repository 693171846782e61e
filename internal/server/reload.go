package server

import (
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/bootkit"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/site"
)

// site is the site as it is now. Work that has begun keeps the nodes that it was given.
func (s *Server) site() *site.Site { return s.current.Load() }

func (s *Server) setSite(next *site.Site) {
	s.current.Store(next)
	s.users.Store(&identity.Directory{Admins: next.Admins, AdminGroup: next.AdminGroup})
	s.catalog.Quota.Store(next.Quota)
}

func (s *Server) reload(c *call, _ *struct{}) (done struct{}, _ error) {
	c.note("", "")
	next, err := site.Load(s.site().Path)
	if err == nil {
		err = s.site().CheckReload(next)
	}
	if err == nil && len(next.Arches()) > len(s.site().Arches()) {
		err = bootkit.Check(next.KitDir, next.Arches()...)
	}
	if err != nil {
		return done, fault.Invalid.Wrap(err)
	}
	return done, s.reservations.ChangeSite(next, func() { s.setSite(next) })
}
