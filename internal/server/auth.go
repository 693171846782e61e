package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/identity"
)

// caller is who made a request.
type caller struct {
	user   identity.User
	remote bool   // not known by the socket
	token  string // its hash, if known by one
}

type callerKey struct{}

// authenticate comes before anything else is done with a request, reading its body included.
func (r router) authenticate(ctx huma.Context, next func(huma.Context)) {
	who, err := r.server.identify(ctx.Context(), ctx.Header("Authorization"))
	if err != nil {
		_ = huma.WriteErr(r, ctx, http.StatusUnauthorized, err.Error())
		return
	}
	if fromWeb(ctx.Context()) && !slices.Contains(forLooking, ctx.Operation().OperationID) {
		_ = huma.WriteErr(r, ctx, http.StatusForbidden, "the web page is only for looking")
		return
	}
	next(huma.WithValue(ctx, callerKey{}, who))
}

func (s *Server) identify(ctx context.Context, authorization string) (caller, error) {
	secret := strings.TrimPrefix(authorization, "Bearer ")
	if fromWeb(ctx) {
		session, ok := s.passes.find(secret, true)
		if !ok {
			return caller{}, errNoSession
		} else if session.token != "" {
			return s.byToken(ctx, session.token)
		}
		user, err := s.users.Load().ByName(ctx, session.user)
		return caller{user: user, remote: true}, err
	}
	conn, local := ctx.Value(connKey{}).(*net.UnixConn)
	if !local {
		return s.byToken(ctx, hashSecret(secret))
	}
	uid, err := identity.PeerUID(conn)
	if err != nil {
		return caller{}, err
	}
	user, err := s.users.Load().ByUID(ctx, uid)
	return caller{user: user}, err
}

func fromWeb(ctx context.Context) bool { return ctx.Value(fromWebKey{}) != nil }

func (s *Server) byToken(ctx context.Context, hash string) (caller, error) {
	name, err := s.db.TokenUser(hash)
	if err != nil {
		return caller{}, err
	}
	if name == "" {
		return caller{}, fmt.Errorf("the token is missing, revoked or expired; get one with `deployer token create` on the server")
	}
	user, err := s.users.Load().ByName(ctx, name)
	if fault.KindOf(err) == fault.NotFound { // an account that only the front end has
		user, err = identity.User{Name: name}, nil
	}
	return caller{user, true, hash}, err
}

func hashSecret(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// forAdmins refuses an operation to everyone else.
func forAdmins[In, Out any](handle func(*call, *In) (Out, error)) func(*call, *In) (Out, error) {
	return func(c *call, in *In) (out Out, _ error) {
		if !c.user.Admin {
			return out, fault.Forbidden.Errorf("only admins may do this, and %s is none", c.user.Name)
		}
		return handle(c, in)
	}
}

// scope is the user whose records the caller may list: anyone for an admin (all, if wanted is empty), else only themselves.
func (c *call) scope(wanted string) (string, error) {
	if c.user.Admin {
		return wanted, nil
	}
	if wanted != "" && wanted != c.user.Name {
		return "", fault.Forbidden.Errorf("only admins may do this for another user")
	}
	return c.user.Name, nil
}
