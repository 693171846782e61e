package server

import (
	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
)

func (s *Server) survey(c *call, in *body[api.NodeSet]) ([]api.Survey, error) {
	nodes, err := s.target(c, in.Body.Nodes, "")
	if err != nil {
		return nil, err
	}
	holders := s.reservations.Holders()
	c.park()
	return onEach(nodes, func(n *site.Node) api.Survey {
		if r, reserved := holders[n.Name]; reserved {
			return api.Survey{Node: n.Name, Error: "it is held by " + r.Owner + ", and looking at its disks would restart it"}
		}
		plan, err := s.manager.Survey(c, n)
		if err != nil {
			return api.Survey{Node: n.Name, Error: deploy.Printable(err.Error())}
		}
		survey := api.Survey{Node: n.Name}
		add := func(use string, disks ...agentapi.Disk) {
			for _, d := range disks {
				survey.Disks = append(survey.Disks, api.Disk{ID: d.ID(), Description: deploy.Printable(d.String()), Use: use, Contents: convert(d.Contents, deploy.Printable)})
			}
		}
		add("system", plan.System)
		add("erase", plan.Erase...)
		add("keep", plan.Keep...)
		return survey
	}), nil
}

func (s *Server) adopt(c *call, in *body[[]api.Survey]) ([]api.Result, error) {
	var adopted []string
	defer func() { c.note(nodeset.Fold(adopted), "") }()
	return convert(in.Body, func(survey api.Survey) api.Result {
		var written []string
		for _, d := range survey.Disks {
			if d.Use != "keep" {
				written = append(written, d.ID)
			}
		}
		n, err := s.node(survey.Node)
		if err == nil {
			err = s.manager.Adopt(n, written)
		}
		if err == nil {
			adopted = append(adopted, n.Name)
		}
		return result(survey.Node, "adopted", err)
	}), nil
}

func (s *Server) clean(c *call, in *body[api.NodeSet]) ([]api.Result, error) {
	nodes, err := s.target(c, in.Body.Nodes, "")
	return convert(nodes, func(n *site.Node) api.Result { return result(n.Name, "cleaning", s.reservations.Clean(n)) }), err
}

func (s *Server) drain(c *call, in *body[api.DrainRequest]) ([]api.Result, error) {
	nodes, err := s.target(c, in.Body.Nodes, deploy.Printable(in.Body.Reason))
	return convert(nodes, func(n *site.Node) api.Result { return result(n.Name, "drained", s.manager.Drain(n, in.Body.Reason)) }), err
}

func (s *Server) resume(c *call, in *body[api.NodeSet]) ([]api.Result, error) {
	nodes, err := s.target(c, in.Body.Nodes, "")
	return convert(nodes, func(n *site.Node) api.Result { return result(n.Name, "resumed", s.manager.Drain(n, "")) }), err
}
