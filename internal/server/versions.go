package server

import (
	"slices"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/state"
)

// versionView tells only the owner and the admins who else has it.
func (c *call) versionView(v state.Version) api.Version {
	view := api.Version{
		Name: v.Name, Description: v.Description, Image: v.Image, Source: v.Source, Vars: v.Vars, Settings: v.Settings, Shipped: v.Shipped,
		Parent: v.Parent, Inherited: v.Inherited, Origin: v.Origin, Access: api.Access{Pinned: v.Access.Pinned},
		Ref: catalog.Ref(v), Owner: v.Owner, Number: v.Number, Digest: v.Digest, Author: v.Author, Created: v.Created,
	}
	if c.user.Admin || c.user.Name == v.Owner {
		view.Access = v.Access
	}
	return view
}

// changedVersion answers a call that belongs in the audit log.
func (c *call) changedVersion(v state.Version, err error) (api.Version, error) {
	c.note("", catalog.Ref(v))
	return c.versionView(v), err
}

func (s *Server) listVersions(c *call, _ *struct{}) ([]api.Version, error) {
	versions, err := s.catalog.Versions(c.user)
	for i := range versions {
		versions[i].Origin.Lock = "" // which is long
	}
	return convert(versions, c.versionView), err
}

// ByRef is exported for huma.
type ByRef struct {
	Ref string `query:"ref" required:"true"`
}

func (s *Server) getVersion(c *call, in *ByRef) (api.Version, error) {
	v, err := s.catalog.Resolve(c.user, in.Ref)
	return c.versionView(v), err
}

func (s *Server) register(c *call, in *body[api.Definition]) (api.Version, error) {
	d, origin := in.Body, in.Body.Origin
	// Others may come to see all this.
	origin.Source, origin.Imported = deploy.Printable(origin.Source), deploy.Printable(origin.Imported)
	if taken := origin.Snapshot; taken != nil {
		taken.Node, taken.Report = deploy.Printable(taken.Node), taken.Printable()
	}
	v, err := s.catalog.Register(c.user, state.Version{
		Name: d.Name, Description: deploy.Printable(d.Description), Image: d.Image, Source: d.Source, Vars: d.Vars, Settings: d.Settings, Shipped: d.Shipped,
		Parent: deploy.Printable(d.Parent), Inherited: d.Inherited, Origin: origin,
	})
	return c.versionView(v), err
}

func (s *Server) share(c *call, in *body[api.ShareRequest]) (api.Version, error) {
	r := in.Body
	r.Users, r.Groups = slices.Compact(slices.Sorted(slices.Values(r.Users))), slices.Compact(slices.Sorted(slices.Values(r.Groups)))
	var groups []api.Group
	if !r.Revoke {
		for _, name := range r.Users {
			if err := s.checkUser(c, name); err != nil {
				return api.Version{}, err
			}
		}
		for _, name := range r.Groups {
			id, err := identity.GroupID(c, name)
			if groups = append(groups, api.Group{Name: name, ID: id}); err != nil {
				return api.Version{}, err
			}
		}
	}
	return c.changedVersion(s.catalog.Share(c, c.user, r, groups))
}

func (s *Server) publish(c *call, in *body[api.PublishRequest]) (api.Version, error) {
	return c.changedVersion(s.catalog.Publish(c, c.user, in.Body))
}

func (s *Server) checkSecrets(c *call, in *struct {
	ByRef
	Allow bool `query:"allow"`
}) (api.Version, error) {
	v, err := s.catalog.Resolve(c.user, in.Ref)
	if err == nil {
		err = s.catalog.CheckSecrets(c, c.user, v, in.Allow)
	}
	return c.versionView(v), err
}

func (s *Server) pinVersion(c *call, in *body[api.PinRequest]) (api.Version, error) {
	v, err := s.catalog.Own(c.user, in.Body.Ref)
	if err == nil {
		v, err = s.db.UpdateAccess(v.ID, func(a *api.Access) { a.Pinned = in.Body.Pinned })
	}
	return c.changedVersion(v, err)
}

func (s *Server) remove(c *call, in *body[api.VersionRef]) (api.Collected, error) {
	v, err := s.catalog.Own(c.user, in.Body.Ref)
	if err != nil {
		return api.Collected{}, err
	}
	c.note("", catalog.Ref(v))
	if idle, err := s.siteEnvironment(); err == nil && idle.ID == v.ID {
		return api.Collected{}, fault.Conflict.Errorf("%s is what the site gives its idle nodes; an admin must first change cleaning.environment", catalog.Ref(v))
	}
	if err := s.db.RemoveVersion(v.ID); err != nil {
		return api.Collected{}, err
	}
	var freed int64
	if !s.catalog.Store.Held() { // or else a later collection frees it
		freed, err = s.catalog.Collect()
	}
	if err != nil { // it is removed all the same
		s.log.Error("cannot free a removed version", "error", err)
	}
	return api.Collected{Removed: catalog.Ref(v), Freed: freed}, nil
}

func (s *Server) siteEnvironment() (state.Version, error) {
	return s.catalog.Resolve(identity.User{Admin: true}, s.site().Cleaning.Environment)
}
