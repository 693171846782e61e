package server

import (
	"cmp"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/where"
)

func (s *Server) nodesOrAll(set string) ([]*site.Node, error) {
	if set == "" {
		return s.site().Nodes, nil
	}
	return s.manager.Resolve(set)
}

// target resolves the nodes that a call acts on, and has the call audited.
func (s *Server) target(c *call, set, detail string) ([]*site.Node, error) {
	nodes, err := s.manager.Resolve(set)
	if err == nil {
		c.note(nodeset.Fold(deploy.Names(nodes)), detail)
	}
	return nodes, err
}

func (s *Server) listNodes(c *call, in *struct {
	Nodes string `query:"nodes"`
	Where string `query:"where"`
}) ([]api.Node, error) {
	nodes, err := s.nodesOrAll(in.Nodes)
	if err != nil {
		return nil, err
	}
	views, statuses, err := s.nodeViews(c, nodes, map[int64]string{})
	if err != nil {
		return nil, err
	}
	properties := make([]where.Properties, len(nodes))
	for i, n := range nodes {
		properties[i], views[i].Properties = where.Of(n, statuses[i].Hardware), map[string]string{}
		for name, value := range properties[i] {
			views[i].Properties[name] = deploy.Printable(where.Text(value))
		}
	}
	return where.Filter(in.Where, views, properties)
}

// nodeViews is what the caller may know of some nodes, less their properties. environments remembers those of deployments.
func (s *Server) nodeViews(c *call, nodes []*site.Node, environments map[int64]string) (_ []api.Node, _ []deploy.NodeStatus, err error) {
	holders, statuses, views := s.reservations.Holders(), s.manager.Status(nodes), make([]api.Node, len(nodes))
	environments[0] = ""
	for i, status := range statuses {
		view := nodeView(nodes[i], status)
		r, reserved := holders[status.Name]
		if reserved {
			view.Holder, view.Reservation, view.Until = r.Owner, r.ID, r.End
		}
		switch {
		case c.user.Admin || reserved && r.Phase == state.Active && r.Includes(c.user.Name):
			view.Deployment, view.Reason = cmp.Or(status.Active, status.Deployment), status.Reason()
		case reserved: // what a holder does is their own business
			view.State = "reserved"
		case status.State != deploy.Failed:
			view.Reason = status.Reason()
		}
		if _, known := environments[view.Deployment]; !known {
			if environments[view.Deployment], err = s.environmentOf(view.Deployment); err != nil {
				return nil, nil, err
			}
		}
		view.Environment = environments[view.Deployment]
		views[i] = view
	}
	return views, statuses, nil
}

func nodeView(n *site.Node, status deploy.NodeStatus) api.Node {
	view := api.Node{Name: n.Name, Address: n.IP.String(), State: string(status.State), CleanSeconds: status.CleanTime.Seconds()}
	if !status.Cleaning && (status.Holder == state.Admins || status.ByAdmins) {
		view.Holder = api.AdminsHolder
	}
	if p := status.Progress; p != nil {
		view.Cleaning, view.Until = &api.Cleaning{Step: p.Step, Method: p.Method}, p.Until
	}
	return view
}

func (s *Server) environmentOf(deployment int64) (string, error) {
	d, err := s.db.Deployment(deployment)
	if err != nil {
		return "", err
	}
	v, err := s.db.Version(d.Version)
	return catalog.Ref(v), err
}

func (s *Server) nodeHistory(c *call, in *ByNode) ([]api.Visit, error) {
	n, err := s.node(in.Node)
	if err != nil {
		return nil, err
	}
	all, err := s.db.History(n.Name, 50)
	visits, mayWatch := []api.Visit{}, s.watchable(c)
	for _, v := range all {
		if mayWatch(v.Deployment) {
			visits = append(visits, api.Visit{Deployment: v.Deployment, Step: string(v.Step), Time: v.Since, Attempt: v.Attempt, Seconds: v.Total().Seconds(), Error: v.Error})
		}
	}
	return visits, err
}

// onEach works on many nodes at once, and returns what came of each, in order.
func onEach[T any](nodes []*site.Node, work func(*site.Node) T) []T {
	var g errgroup.Group
	g.SetLimit(256)
	out := make([]T, len(nodes))
	for i, n := range nodes {
		g.Go(func() error {
			out[i] = work(n)
			return nil
		})
	}
	_ = g.Wait()
	return out
}

func result(node, value string, err error) api.Result {
	if err != nil {
		return api.Result{Node: node, Error: deploy.Printable(err.Error())}
	}
	return api.Result{Node: node, Value: value}
}

func (s *Server) checkRights(c *call, in *struct {
	Nodes string `query:"nodes" required:"true"`
}) (granted struct{}, _ error) {
	nodes, err := s.manager.Resolve(in.Nodes)
	if err == nil {
		_, err = s.reservations.Rights(c.user, nodes...)
	}
	return granted, err
}

func (s *Server) node(name string) (*site.Node, error) {
	nodes, err := s.manager.Resolve(name)
	if err != nil {
		return nil, err
	}
	if len(nodes) != 1 {
		return nil, fault.Invalid.Errorf("%q names %d nodes, where one is wanted", name, len(nodes))
	}
	return nodes[0], nil
}
