package client

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/deployer-hpc/deployer/api"
)

// CreateToken makes a token, whose Login is never shown again.
func (c *Client) CreateToken(ctx context.Context, r api.TokenRequest) (api.Token, error) {
	return post[api.Token](ctx, c, "/tokens", r)
}

// Tokens returns the caller's valid tokens, or for an admin everyone's.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	return get[[]api.Token](ctx, c, "/tokens", nil)
}

// RevokeToken ends a token.
func (c *Client) RevokeToken(ctx context.Context, id int64) (api.Token, error) {
	return post[api.Token](ctx, c, fmt.Sprint("/tokens/", id, "/revoke"), struct{}{})
}

// Audit returns the last lines of the audit log that match, oldest first.
func (c *Client) Audit(ctx context.Context, user, nodes string, since time.Time, limit int) ([]api.Action, error) {
	return get[[]api.Action](ctx, c, "/audit", withTime(url.Values{"user": {user}, "nodes": {nodes}, "limit": {fmt.Sprint(limit)}}, "since", since))
}

// Usage returns node-hours by user between two times, either of which may be zero.
func (c *Client) Usage(ctx context.Context, since, until time.Time) ([]api.Usage, error) {
	return get[[]api.Usage](ctx, c, "/usage", withTime(withTime(url.Values{}, "since", since), "until", until))
}
