package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// ByID is exported because huma sees only the exported fields that an input embeds.
type ByID struct {
	ID int64 `path:"id"`
}

// plan turns a request into a deployment that lacks only its nodes and their holder.
func (s *Server) plan(c *call, r api.DeployRequest) (state.Deployment, error) {
	v, err := s.catalog.Resolve(c.user, r.Environment)
	d := requested(c.user, r)
	d.Version = v.ID
	return d, err
}

func requested(user identity.User, r api.DeployRequest) state.Deployment {
	d := state.Deployment{
		Owner: user.Name, Vars: r.Vars, Settings: r.Settings, Keys: r.Keys, MinNodes: r.MinNodes,
		Cold: r.Cold, SkipDeployed: r.SkipDeployed, SettingsOnly: r.SettingsOnly,
	}
	if wanted := r.Settings.Account; wanted != nil && *wanted && user.UID != 0 {
		d.Account = &system.Account{Name: user.Name, UID: user.UID, GID: user.GID, Home: cmp.Or(user.Home, "/home/"+user.Name)}
	}
	return d
}

func (s *Server) preview(c *call, in *body[api.PreviewRequest]) (results []api.Result, err error) {
	nodes, err := s.manager.Resolve(in.Body.Nodes)
	if err != nil {
		return nil, err
	}
	d := requested(c.user, in.Body.DeployRequest)
	if d.Holder, err = s.reservations.HolderOf(c.user, nodes); err != nil {
		return nil, err
	}
	var image *images.Manifest
	if in.Body.Image != "" {
		if image, err = s.catalog.Readable(c.user, in.Body.Image); err != nil {
			return nil, err
		}
	}
	err = s.manager.Preview(d, image, nodes, func(node, outcome string, refusal error) { results = append(results, result(node, outcome, refusal)) })
	return results, err
}

func (s *Server) deploy(c *call, in *body[api.DeployRequest]) (api.Deployment, error) {
	nodes, err := s.target(c, in.Body.Nodes, "")
	if err != nil {
		return api.Deployment{}, err
	}
	plan, err := s.plan(c, in.Body)
	if err != nil {
		return api.Deployment{}, err
	}
	id, err := s.reservations.Deploy(c.user, plan, nodes)
	return s.actedOn(c, id, err)
}

// actedOn answers a call that changed a deployment.
func (s *Server) actedOn(c *call, id int64, err error) (api.Deployment, error) {
	if err != nil {
		return api.Deployment{}, err
	}
	view, err := s.getDeployment(c, &deploymentQuery{ByID: ByID{id}})
	c.note(nodeset.Fold(convert(view.Nodes, func(t api.Target) string { return t.Node })), fmt.Sprintf("deployment %d, %s", id, view.Environment))
	return view, err
}

func (s *Server) retry(c *call, in *struct {
	ByID
	Body api.RetryRequest
}) (api.Deployment, error) {
	d, err := s.db.Deployment(in.ID)
	if err == nil {
		err = s.reservations.Retry(c.user, d, in.Body.MinNodes)
	}
	return s.actedOn(c, in.ID, err)
}

func (s *Server) cancel(c *call, in *ByID) (api.Deployment, error) {
	d, err := s.db.Deployment(in.ID)
	if err == nil {
		c.park()
		err = s.reservations.Cancel(c, c.user, d)
	}
	return s.actedOn(c, in.ID, err)
}

// watch returns a deployment that the caller may see.
func (s *Server) watch(c *call, id int64) (state.Deployment, error) {
	d, err := s.db.Deployment(id)
	if err != nil {
		return d, err
	}
	return d, s.reservations.MayWatch(c.user, d)
}

type deploymentQuery struct {
	ByID
	Brief bool `query:"brief" doc:"Sum up a deployment of over 200 nodes by step, and list only the nodes that failed."`
}

// getDeployment takes the ID 0 for the caller's latest.
func (s *Server) getDeployment(c *call, in *deploymentQuery) (api.Deployment, error) {
	if in.ID == 0 {
		latest, err := s.db.RecentDeployments(c.user.Name, 1)
		if len(latest) == 0 {
			return api.Deployment{}, cmp.Or(err, fault.NotFound.Errorf("you have no deployment yet"))
		}
		in.ID = latest[0].ID
	}
	d, err := s.watch(c, in.ID)
	if err != nil {
		return api.Deployment{}, err
	}
	return s.deploymentView(d, in.Brief)
}

func (s *Server) listDeployments(c *call, in *struct {
	Brief bool `query:"brief"`
	All   bool `query:"all"`
	Limit int  `query:"limit" default:"20" minimum:"1" maximum:"1000"`
}) ([]api.Deployment, error) {
	owner := c.user.Name
	if in.All && c.user.Admin {
		owner = ""
	}
	recent, err := s.db.RecentDeployments(owner, in.Limit)
	recent = slices.DeleteFunc(recent, func(d state.Deployment) bool { return s.reservations.MayWatch(c.user, d) != nil })
	views := make([]api.Deployment, len(recent))
	for i := 0; i < len(recent) && err == nil; i++ {
		views[i], err = s.deploymentView(recent[i], in.Brief)
	}
	return views, err
}

func (s *Server) deploymentView(d state.Deployment, brief bool) (api.Deployment, error) {
	v, err := s.db.Version(d.Version)
	if err != nil {
		return api.Deployment{}, err
	}
	targets, err := s.db.Targets(d.ID)
	if err != nil {
		return api.Deployment{}, err
	}
	view := api.Deployment{
		ID: d.ID, Owner: d.Owner, Environment: catalog.Ref(v), Digest: v.Digest, Vars: d.Vars, Settings: d.Settings,
		Image: v.Image, Cold: d.Cold, SettingsOnly: d.SettingsOnly, MinNodes: d.MinNodes, Started: d.Started, Finished: d.Finished,
	}
	written, total := s.manager.Written(d.ID)
	brief = brief && len(targets) > api.MaxInBrief
	ready := 0
	var steps api.Steps
	for _, t := range targets {
		target := api.Target{Node: t.Node, Step: string(t.Step), Since: t.Since, Attempt: t.Attempt, Error: t.Error, Sent: t.Sent}
		switch t.Step {
		case state.Write:
			target.Written, target.Total = written(t.Node), total
		case state.Ready:
			if ready++; !d.Finished.IsZero() {
				target.Hardware = t.Hardware
			}
			if _, cold := t.Spent[state.Reboot]; cold {
				target.Boot = "firmware"
			} else if _, warm := t.Spent[state.Kexec]; warm {
				target.Boot = "kexec"
			}
		}
		if brief {
			steps.Add(target)
		}
		if !brief || t.Step.Final() && t.Step != state.Ready {
			target.Times = stepTimes(t.Spent)
			view.Nodes = append(view.Nodes, target)
		}
	}
	view.Steps = steps.Groups()
	switch {
	case d.Finished.IsZero():
		view.State = api.Running
	case ready == len(targets), d.MinNodes > 0 && ready >= d.MinNodes:
		view.State = api.Done
	case ready > 0 && d.MinNodes == 0:
		view.State = api.Partial
	default:
		view.State = api.Failed
	}
	return view, nil
}

// longPoll is the longest that a request waits for news.
const longPoll = 30 * time.Second

func (s *Server) deploymentLog(c *call, in *struct {
	ByID
	After int64 `query:"after"`
	Wait  bool  `query:"wait"`
}) (log api.Log, err error) {
	const page = 5000
	c.park()
	ctx, cancel := context.WithTimeout(c, longPoll)
	defer cancel()
	_ = s.manager.Changed.Until(ctx, func() bool {
		var d state.Deployment
		if d, err = s.watch(c, in.ID); err != nil {
			return true
		}
		var events []state.Event
		events, err = s.db.Events(in.ID, in.After, page)
		log = api.Log{End: !d.Finished.IsZero() && len(events) < page, Events: convert(events, eventView)}
		return err != nil || !in.Wait || log.End || len(events) > 0
	})
	return log, err
}
