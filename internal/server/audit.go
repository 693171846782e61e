package server

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/state"
)

// note puts a call in the audit log, once its outcome is known.
func (c *call) note(nodes, detail string) {
	c.action = &state.Action{Nodes: nodes, Detail: detail}
}

// audit logs the calls that asked for it, and those that an operation refused.
func (s *Server) audit(c *call, operation string, err error) {
	// A web page asks again and again, for what it may not get.
	if c.action == nil && (fault.KindOf(err) != fault.Forbidden || fromWeb(c)) {
		return
	}
	action := *cmp.Or(c.action, &state.Action{})
	action.User, action.What = c.user.Name, operation
	if err != nil {
		action.What += " (refused)"
		action.Detail = deploy.Printable(err.Error())
	}
	s.log.Info("call", "user", action.User, "operation", action.What, "nodes", action.Nodes, "detail", action.Detail)
	if err := s.db.Audit(action); err != nil {
		s.log.Error("cannot write the audit log", "error", err)
	}
}

func (s *Server) listActions(c *call, in *struct {
	User  string    `query:"user"`
	Nodes string    `query:"nodes"`
	Since time.Time `query:"since"`
	Limit int       `query:"limit" default:"100" minimum:"1" maximum:"100000"`
}) ([]api.Action, error) {
	user, err := c.scope(in.User)
	if err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	if in.Nodes != "" {
		nodes, err := s.manager.Resolve(in.Nodes)
		if err != nil {
			return nil, err
		}
		for _, n := range nodes {
			wanted[n.Name] = true
		}
	}
	concerns := func(set string) bool {
		names, _ := nodeset.Expand(set)
		return slices.ContainsFunc(names, func(name string) bool { return wanted[name] })
	}
	found := []api.Action{}
	for before := int64(math.MaxInt64); len(found) < in.Limit && c.Err() == nil; {
		page, err := s.db.Actions(user, in.Since, before, 1000)
		if err != nil {
			return nil, err
		}
		if len(page) == 0 {
			break
		}
		for _, a := range page {
			if before = a.ID; len(found) < in.Limit && (in.Nodes == "" || concerns(a.Nodes)) {
				found = append(found, api.Action{Time: a.Time, User: a.User, What: a.What, Nodes: a.Nodes, Detail: a.Detail})
			}
		}
	}
	slices.Reverse(found)
	return found, nil
}

func (s *Server) usage(c *call, in *struct {
	Since time.Time `query:"since"`
	Until time.Time `query:"until"`
}) ([]api.Usage, error) {
	hours, err := s.reservations.NodeHours(in.Since, in.Until)
	usage := []api.Usage{}
	for _, user := range slices.Sorted(maps.Keys(hours)) {
		if c.user.Admin || user == c.user.Name {
			usage = append(usage, api.Usage{User: user, NodeHours: hours[user]})
		}
	}
	return usage, err
}
