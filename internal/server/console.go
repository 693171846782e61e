package server

import (
	"cmp"
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/reservation"
	"github.com/deployer-hpc/deployer/internal/site"
)

// ByNode is exported for huma.
type ByNode struct {
	Node string `path:"node"`
}

func (s *Server) heldNode(c *call, name string) (*site.Node, reservation.Right, error) {
	n, ok := s.site().Any(name)
	if !ok {
		_, err := s.node(name)
		return nil, reservation.Right{}, cmp.Or(err, fault.Invalid.Errorf("name one node"))
	}
	rights, err := s.reservations.Rights(c.user, n)
	return n, rights[n], err
}

func (s *Server) console(c *call, in *ByNode) (func(huma.Context), error) {
	n, right, err := s.heldNode(c, in.Node)
	if err != nil {
		return nil, err
	}
	c.note(n.Name, "")
	c.park()
	return func(ctx huma.Context) {
		caller, buffered, err := upgrade(ctx, "console", "")
		if err != nil {
			return
		}
		defer caller.Close()
		defer context.AfterFunc(right, func() { _ = caller.Close() })()
		s.manager.Console(c, n, right.Holder, buffered, caller)
	}, s.manager.OpenConsole(right, n, right.Holder)
}

func (s *Server) consoleLog(c *call, in *ByNode) (api.ConsoleLog, error) {
	n, right, err := s.heldNode(c, in.Node)
	if err != nil {
		return api.ConsoleLog{}, err
	}
	text, err := s.manager.Recording(n, right.Holder)
	return api.ConsoleLog{Lines: deploy.ConsoleLines(text)}, err
}
