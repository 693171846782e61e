package server

import (
	"io"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/backup"
)

func (s *Server) backup(c *call, _ *struct{}) (func(huma.Context), error) {
	c.note("", "")
	return s.stream(c, "application/x-tar", func(w io.Writer) error { return backup.Write(w, s.site().StateDir, s.db, s.catalog.Store) }), nil
}

func (s *Server) restore(c *call, in *upload) ([]api.Restored, error) {
	c.note("", "")
	return backup.Versions(c, in.tar, s.catalog)
}
