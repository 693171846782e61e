package server

import (
	"context"
	"net"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/deployer-hpc/deployer/internal/api"
	"github.com/deployer-hpc/deployer/internal/fault"
	"github.com/deployer-hpc/deployer/internal/identity"
)

// maxRequest bounds every request body but an image's.
const maxRequest = 8 << 20

// router registers the API's operations.
type router struct {
	huma.API
	server *Server
}

func (s *Server) apiHandler() http.Handler {
	mux := http.NewServeMux()
	config := huma.DefaultConfig("deployer", "1")
	config.DocsPath, config.SchemasPath, config.OpenAPIPath, config.CreateHooks = "", "", "", nil
	r := router{humago.New(mux, config), s}
	r.UseMiddleware(r.authenticate)

	route(r, "GET /info", "info", s.info)

	route(r, "GET /nodes", "list-nodes", s.listNodes)
	route(r, "POST /power", "power", s.power)
	route(r, "POST /surveys", "survey", s.survey)
	route(r, "POST /adoptions", "adopt", s.adopt)
	route(r, "GET /nodes/{node}/ssh", "ssh", s.tunnel)

	route(r, "GET /images", "find-image", s.findImage)
	route(r, "POST /images", "upload-image", s.uploadImage)
	route(r, "GET /environments", "list-environments", s.listVersions)
	route(r, "GET /environment", "get-environment", s.getVersion)
	route(r, "POST /environments", "register-environment", s.register)

	route(r, "POST /deployments", "deploy", s.deploy)
	route(r, "GET /deployments", "list-deployments", s.listDeployments)
	route(r, "GET /deployments/{id}", "get-deployment", s.getDeployment)
	route(r, "GET /deployments/{id}/log", "deployment-log", s.deploymentLog)
	route(r, "POST /deployments/{id}/retry", "retry", s.retry)
	route(r, "POST /deployments/{id}/cancel", "cancel", s.cancel)
	return mux
}

// call is a request and who made it.
type call struct {
	context.Context
	user identity.User
}

// body is an input or output that is only a body.
type body[T any] struct{ Body T }

type userKey struct{}

func route[In, Out any](r router, pattern, id string, handle func(call, *In) (Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	op := huma.Operation{OperationID: id, Method: method, Path: "/v1" + path, MaxBodyBytes: maxRequest}
	huma.Register(r, op, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(call{ctx, ctx.Value(userKey{}).(identity.User)}, in)
		if err != nil {
			if fault.KindOf(err) == fault.Internal && ctx.Err() == nil {
				r.server.log.Error("request failed", "operation", id, "error", err)
			}
			return nil, huma.NewError(int(fault.KindOf(err)), err.Error())
		}
		return &body[Out]{out}, nil
	})
}

func (r router) authenticate(ctx huma.Context, next func(huma.Context)) {
	user, err := r.server.caller(ctx.Context())
	if err != nil {
		_ = huma.WriteErr(r, ctx, http.StatusForbidden, err.Error())
		return
	}
	next(huma.WithValue(ctx, userKey{}, user))
}

func (s *Server) caller(ctx context.Context) (identity.User, error) {
	uid, err := identity.PeerUID(ctx.Value(connKey{}).(*net.UnixConn))
	if err != nil {
		return identity.User{}, err
	}
	user, err := s.users.ByUID(ctx, uid)
	if err == nil && !user.Admin {
		err = fault.Forbidden.Errorf("%s is not an admin of this site; see admins and admin_group in the site file", user.Name)
	}
	return user, err
}

func (s *Server) info(c call, _ *struct{}) (api.Info, error) {
	return api.Info{
		User: c.user.Name, Admin: c.user.Admin,
		DebianMirror: s.site.Mirrors.Debian, DebianSecurityMirror: s.site.Mirrors.DebianSecurity,
	}, nil
}

func convert[From, To any](list []From, each func(From) To) []To {
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = each(item)
	}
	return out
}
