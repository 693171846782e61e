package client

import (
	"context"
	"io"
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
