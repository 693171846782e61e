package server

import (
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/time/rate"

	"github.com/deployer-hpc/deployer/internal/fair"
	"github.com/deployer-hpc/deployer/internal/identity"
)

// What one user, or one address, may ask of the server.
const (
	maxConnections      = 1024 // and as many requests, SSH sessions included
	maxWorking          = 4    // requests that are not waiting for something; others queue
	requestsPerSecond   = 200  // past a burst of ten times that, requests are delayed
	maxAgentConnections = 64
)

// rations holds each user to those limits.
type rations struct {
	open, working, downloads, streams fair.Slots[string]
	rates                             sync.Map // user -> *rate.Limiter
}

type parkKey struct{}

// ration comes after authenticate, and before the body is read.
func (r router) ration(ctx huma.Context, next func(huma.Context)) {
	user, limits := ctx.Context().Value(callerKey{}).(caller).user, &r.server.rations
	if user.Admin {
		next(ctx)
		return
	}
	leave, ok := limits.open.Try(user.Name)
	if !ok {
		_ = huma.WriteErr(r, ctx, http.StatusTooManyRequests, fmt.Sprintf("you have %d requests and sessions open, which is the limit", maxConnections))
		return
	}
	defer leave()
	limiter, _ := limits.rates.LoadOrStore(user.Name, rate.NewLimiter(requestsPerSecond, 10*requestsPerSecond))
	if limiter.(*rate.Limiter).Wait(ctx.Context()) != nil {
		return
	}
	if free, err := limits.working.Take(ctx.Context(), user.Name); err == nil {
		defer free()
		next(huma.WithValue(ctx, parkKey{}, free))
	}
}

// park says that a call will now mostly wait, so that the user's other requests need not.
func (c *call) park() {
	if free, ok := c.Value(parkKey{}).(func()); ok {
		free()
	}
}

// peerOf tells users apart before they have asked for anything.
func peerOf(conn net.Conn) string {
	if local, ok := conn.(*net.UnixConn); ok {
		uid, _ := identity.PeerUID(local)
		return fmt.Sprint(uid)
	}
	return fair.ByAddress(conn)
}

// inTurn makes an operation that reads a whole image wait for the caller's others.
func inTurn[In, Out any](s *Server, handle func(*call, *In) (Out, error)) func(*call, *In) (Out, error) {
	return func(c *call, in *In) (out Out, _ error) {
		c.park()
		done, err := s.catalog.Turns.Take(c, c.user.Name)
		if err != nil {
			return out, err
		}
		defer done()
		return handle(c, in)
	}
}
