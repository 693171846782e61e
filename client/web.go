package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/deployer-hpc/deployer/api"
)

// WebLink returns a login for the caller's browser.
func (c *Client) WebLink(ctx context.Context) (api.WebLink, error) {
	return post[api.WebLink](ctx, c, "/web-links", struct{}{})
}

// WebRelay passes on the dashboard, and nothing else: it lends nobody the caller's rights.
func (c *Client) WebRelay() http.Handler {
	server, _ := url.Parse(c.base)
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler(api.WebPath, http.StatusFound))
	mux.Handle(api.WebPath, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: c.http.Transport, ErrorLog: log.New(io.Discard, "", 0),
	})
	return mux
}

// Changes follows the site until ctx ends or the server goes away, which is the last thing that it yields.
func (c *Client) Changes(ctx context.Context) iter.Seq2[api.Change, error] {
	return func(yield func(api.Change, error) bool) {
		resp, err := c.send(ctx, http.MethodGet, "/events", http.Header{}, nil)
		if err == nil {
			defer resp.Body.Close()
			for lines := bufio.NewReader(resp.Body); err == nil; {
				var line []byte
				var change api.Change
				line, err = lines.ReadBytes('\n')
				if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok && err == nil {
					if err = json.Unmarshal(data, &change); err == nil && !yield(change, nil) {
						return
					}
				}
			}
		}
		yield(api.Change{}, err)
	}
}

// History returns a node's latest deployments that the caller may see, newest first.
func (c *Client) History(ctx context.Context, node string) ([]api.Visit, error) {
	return get[[]api.Visit](ctx, c, "/nodes/"+url.PathEscape(node)+"/history", nil)
}

// Watts returns what a node draws now.
func (c *Client) Watts(ctx context.Context, node string) (float64, error) {
	return get[float64](ctx, c, "/nodes/"+url.PathEscape(node)+"/watts", nil)
}

// Diff compares two versions' settings and files.
func (c *Client) Diff(ctx context.Context, old, now string) (api.Diff, error) {
	return get[api.Diff](ctx, c, "/environment/diff", url.Values{"old": {old}, "new": {now}})
}
