package server

import (
	"strconv"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
)

func (s *Server) power(c *call, in *body[api.PowerRequest]) ([]api.Result, error) {
	nodes, err := s.manager.ResolveAny(in.Body.Nodes)
	if err != nil {
		return nil, err
	}
	c.note(nodeset.Fold(deploy.Names(nodes)), in.Body.Action)
	rights, err := s.reservations.Rights(c.user, nodes...)
	if err != nil {
		return nil, err
	}
	if in.Body.Action == "status" || in.Body.Action == "draw" {
		c.action = nil
	}
	c.park()
	return onEach(nodes, func(n *site.Node) api.Result {
		if rights[n].Err() != nil {
			return api.Result{Node: n.Name, Error: "the reservation has ended"}
		}
		switch action := in.Body.Action; action {
		case "status":
			power, err := s.manager.PowerState(c, n, rights[n].Holder)
			return result(n.Name, string(power), err)
		case "draw":
			watts, err := s.manager.Watts(c, n, rights[n].Holder)
			return result(n.Name, strconv.FormatFloat(watts, 'f', -1, 64), err)
		case "cycle":
			return result(n.Name, "on", s.manager.Power(n, action, rights[n].Holder))
		default:
			return result(n.Name, action, s.manager.Power(n, action, rights[n].Holder))
		}
	}), nil
}

func (s *Server) reboot(c *call, in *body[api.RebootRequest]) ([]api.Result, error) {
	nodes, err := s.target(c, in.Body.Nodes, "")
	if err != nil {
		return nil, err
	}
	rights, err := s.reservations.Rights(c.user, nodes...)
	if err != nil {
		return nil, err
	}
	c.park()
	return onEach(nodes, func(n *site.Node) api.Result {
		if rights[n].Err() != nil {
			return api.Result{Node: n.Name, Error: "the reservation has ended"}
		}
		if in.Body.Rescue {
			return result(n.Name, "in the rescue system; log in with `deployer ssh`", s.manager.Rescue(n, rights[n].Holder, in.Body.Keys))
		}
		kernel, err := s.manager.Reboot(n, rights[n].Holder)
		return result(n.Name, "up with kernel "+kernel, err)
	}), nil
}

func (s *Server) nodeWatts(c *call, in *ByNode) (float64, error) {
	n, right, err := s.heldNode(c, in.Node)
	if err != nil {
		return 0, err
	}
	c.park()
	watts, err := s.manager.Watts(c, n, right.Holder)
	return watts, fault.Conflict.Wrap(err)
}
