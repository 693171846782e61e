package server

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/backup"
)

func (s *Server) backup(c *call, _ *struct{}) (func(huma.Context), error) {
	c.note("", "")
	return func(ctx huma.Context) {
		ctx.SetHeader("Content-Type", "application/x-tar")
		if err := backup.Write(ctx.BodyWriter(), s.site().StateDir, s.db, s.catalog.Store); err != nil {
			s.log.Error("a backup failed", "error", err)
			panic(http.ErrAbortHandler) // the answer has begun
		}
	}, nil
}

func (s *Server) restore(c *call, in *upload) ([]api.Restored, error) {
	c.note("", "")
	return backup.Versions(c, in.tar, s.catalog)
}
