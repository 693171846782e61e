// Package web is the dashboard: static files, whose scripts call the API.
package web

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var files embed.FS

// Files serves the page.
func Files() http.Handler {
	page, _ := fs.Sub(files, "page")
	return http.FileServerFS(page)
}

// Guarded has the browser load nothing from elsewhere, and refuse to turn any string into HTML.
func Guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
