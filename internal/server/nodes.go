package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/fault"
	"github.com/deployer-hpc/deployer/internal/site"
)

func (s *Server) listNodes(_ call, in *struct {
	Nodes string `query:"nodes"`
}) (_ []api.Node, err error) {
	nodes := s.site.Nodes
	if in.Nodes != "" {
		if nodes, err = s.manager.Resolve(in.Nodes); err != nil {
			return nil, err
		}
	}
	statuses, err := s.manager.Status(nodes)
	if err != nil {
		return nil, err
	}
	environments := map[int64]string{0: ""}
	out := make([]api.Node, len(nodes))
	for i, status := range statuses {
		id := cmp.Or(status.Active, status.Deployment)
		if _, known := environments[id]; !known {
			d, err := s.db.Deployment(id)
			if err != nil {
				return nil, err
			}
			v, err := s.db.Version(d.Version)
			if err != nil {
				return nil, err
			}
			environments[id] = catalog.Ref(v)
		}
		out[i] = api.Node{Name: status.Name, Address: nodes[i].IP.String(), State: string(status.State), Deployment: id, Environment: environments[id]}
		if status.State == deploy.Failed || status.State == deploy.Quarantined {
			out[i].Reason = status.Reason()
		}
		if hw := status.Hardware; hw != nil {
			out[i].CPUModel, out[i].Cores, out[i].Memory = deploy.Printable(hw.CPUModel), hw.Cores, hw.Memory
		}
	}
	return out, nil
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

func (s *Server) power(c call, in *body[api.PowerRequest]) ([]api.Result, error) {
	nodes, err := s.manager.Resolve(in.Body.Nodes)
	if err != nil {
		return nil, err
	}
	return onEach(nodes, func(n *site.Node) api.Result {
		switch action := in.Body.Action; action {
		case "status":
			power, err := s.manager.PowerState(c, n)
			return result(n.Name, string(power), err)
		case "cycle":
			return result(n.Name, "on", s.manager.Power(n, action))
		default:
			return result(n.Name, action, s.manager.Power(n, action))
		}
	}), nil
}

func (s *Server) survey(c call, in *body[api.NodeSet]) ([]api.Survey, error) {
	nodes, err := s.manager.Resolve(in.Body.Nodes)
	if err != nil {
		return nil, err
	}
	return onEach(nodes, func(n *site.Node) api.Survey {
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

func (s *Server) adopt(_ call, in *body[[]api.Survey]) ([]api.Result, error) {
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
		return result(survey.Node, "adopted", err)
	}), nil
}

// tunnel joins the caller to a node's sshd, so that clients need no route to the nodes. The session stays encrypted end to end.
func (s *Server) tunnel(c call, in *struct {
	Node string `path:"node"`
}) (func(huma.Context), error) {
	n, err := s.node(in.Node)
	if err != nil {
		return nil, err
	}
	sshd, hostKey, err := s.manager.DialSSH(c, n)
	if err != nil {
		return nil, err
	}
	return func(ctx huma.Context) {
		defer sshd.Close()
		_, w := humago.Unwrap(ctx)
		caller, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer caller.Close()
		_, _ = fmt.Fprintf(caller, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ssh\r\n%s: %s\r\n\r\n", api.HostKeyHeader, hostKey)
		splice(c, caller, buffered, sshd)
	}, nil
}

// splice copies both ways until either side, or ctx, ends.
func splice(ctx context.Context, toCaller io.Writer, fromCaller io.Reader, node net.Conn) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	pipe := func(dst io.Writer, src io.Reader) {
		_, _ = io.Copy(dst, src)
		done()
	}
	go pipe(node, fromCaller)
	go pipe(toCaller, node)
	<-ctx.Done()
}
