package server

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/state"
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
	config.DocsPath, config.SchemasPath, config.OpenAPIPath, config.CreateHooks = "", "", "/v1/openapi", nil
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer", Description: "Not needed on the Unix socket."}}
	config.Security = []map[string][]string{{"token": {}}}
	r := router{humago.New(mux, config), s}
	r.UseMiddleware(r.authenticate, r.ration)

	route(r, "GET /info", "info", s.info)

	route(r, "GET /nodes", "list-nodes", s.listNodes)
	route(r, "GET /rights", "check-rights", s.checkRights)
	route(r, "POST /power", "power", s.power)
	route(r, "POST /reboot", "reboot", s.reboot)
	route(r, "POST /surveys", "survey", forAdmins(s.survey))
	route(r, "POST /discoveries", "discover", forAdmins(s.discover))
	route(r, "POST /reload", "reload", forAdmins(s.reload))
	route(r, "POST /adoptions", "adopt", forAdmins(s.adopt))
	route(r, "POST /clean", "clean", forAdmins(s.clean))
	route(r, "POST /drain", "drain", forAdmins(s.drain))
	route(r, "POST /resume", "resume", forAdmins(s.resume))
	route(r, "GET /nodes/{node}/ssh", "ssh", s.tunnel)
	route(r, "GET /nodes/{node}/console", "console", s.console)
	route(r, "GET /nodes/{node}/console-log", "console-log", s.consoleLog)

	route(r, "GET /nodes/{node}/history", "node-history", s.nodeHistory)
	route(r, "GET /nodes/{node}/watts", "node-watts", s.nodeWatts)
	route(r, "GET /events", "events", s.events)
	route(r, "POST /web-links", "web-link", s.webLink)
	route(r, "GET /images", "find-image", s.findImage)
	route(r, "GET /images/{digest}/tar", "download-image", s.downloadImage)
	route(r, "GET /images/{digest}/index", "download-index", s.downloadIndex)
	route(r, "GET /images/{digest}/file", "download-file", s.downloadFile)
	route(r, "POST /images", "upload-image", inTurn(s, s.uploadImage))
	route(r, "GET /environments", "list-environments", s.listVersions)
	route(r, "GET /environment", "get-environment", s.getVersion)
	route(r, "GET /environment/diff", "diff", inTurn(s, s.diff))
	route(r, "POST /environments", "register-environment", s.register)
	route(r, "POST /environment/share", "share", inTurn(s, s.share))
	route(r, "POST /environment/publish", "publish", forAdmins(s.publish))
	route(r, "GET /environment/exportable", "check-secrets", inTurn(s, s.checkSecrets))
	route(r, "POST /environment/pin", "pin", s.pinVersion)
	route(r, "POST /environment/remove", "remove", inTurn(s, s.remove))
	route(r, "GET /store/usage", "store-usage", s.storeUsage)
	route(r, "GET /store/check", "check-store", forAdmins(s.checkStore))
	route(r, "POST /store/collect", "collect", forAdmins(s.collect))
	route(r, "GET /backup", "backup", forAdmins(s.backup))
	route(r, "POST /restore", "restore", forAdmins(s.restore))
	route(r, "GET /metrics", "metrics", s.serveMetrics)
	route(r, "POST /snapshots", "snapshot", s.snapshot)
	route(r, "POST /verifications", "verify", s.verify)

	route(r, "POST /deployments", "deploy", steadily(s, s.deploy))
	route(r, "POST /previews", "preview", s.preview)
	route(r, "GET /deployments", "list-deployments", s.listDeployments)
	route(r, "GET /deployments/{id}", "get-deployment", s.getDeployment)
	route(r, "GET /deployments/{id}/log", "deployment-log", s.deploymentLog)
	route(r, "POST /deployments/{id}/retry", "retry", steadily(s, s.retry))
	route(r, "POST /deployments/{id}/cancel", "cancel", s.cancel)
	route(r, "GET /stats", "stats", s.stats)

	route(r, "POST /reservations", "reserve", steadily(s, s.reserve))
	route(r, "GET /reservations", "list-reservations", s.listReservations)
	route(r, "GET /reservations/{id}", "get-reservation", s.getReservation)
	route(r, "POST /reservations/{id}/extend", "extend", s.extend)
	route(r, "POST /reservations/{id}/release", "release", s.release)

	route(r, "POST /schedulers/{kind}/start", "job-start", s.jobStart)
	route(r, "POST /schedulers/{kind}/end", "job-end", s.jobEnd)
	route(r, "GET /schedulers/{kind}/stamp", "poll-stamp", s.pollStamp)
	route(r, "POST /schedulers/{kind}/report", "poll-report", s.pollReport)
	route(r, "GET /schedulers/{kind}/reservation", "job-reservation", s.jobReservation)

	route(r, "POST /tokens", "create-token", s.createToken)
	route(r, "GET /tokens", "list-tokens", s.listTokens)
	route(r, "POST /tokens/{id}/revoke", "revoke-token", s.revokeToken)
	route(r, "GET /audit", "audit", s.listActions)
	route(r, "GET /usage", "usage", s.usage)
	s.API = r.OpenAPI()
	s.API.Paths["/v1/events"].Get.Responses["200"].Content = map[string]*huma.MediaType{
		"text/event-stream": {Schema: s.API.Components.Schemas.Schema(reflect.TypeFor[api.Change](), true, "")},
	}
	return mux
}

// call is a request and who made it.
type call struct {
	context.Context
	caller
	action *state.Action // for the audit log
}

// body is an input or output that is only a body.
type body[T any] struct{ Body T }

func route[In, Out any](r router, pattern, id string, handle func(*call, *In) (Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	op := huma.Operation{OperationID: id, Summary: strings.ReplaceAll(id, "-", " "), Method: method, Path: "/v1" + path, MaxBodyBytes: maxRequest}
	huma.Register(r, op, func(ctx context.Context, in *In) (*body[Out], error) {
		c := &call{Context: ctx, caller: ctx.Value(callerKey{}).(caller)}
		start := time.Now()
		out, err := handle(c, in)
		r.server.metrics.observe(id, start, err)
		r.server.audit(c, id, err)
		if err != nil {
			if fault.KindOf(err) == fault.Internal && ctx.Err() == nil {
				r.server.log.Error("request failed", "operation", id, "error", err)
			}
			return nil, huma.NewError(int(fault.KindOf(err)), err.Error())
		}
		return &body[Out]{out}, nil
	})
}

func (s *Server) info(c *call, _ *struct{}) (api.Info, error) {
	info := api.Info{User: c.user.Name, Admin: c.user.Admin, Mirrors: s.site().Mirrors}
	if !c.remote && info.Admin {
		info.SiteFile = s.site().Path
	}
	return info, nil
}

func convert[From, To any](list []From, each func(From) To) []To {
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = each(item)
	}
	return out
}
