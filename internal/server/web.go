package server

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/web"
)

// forLooking is all that a web session may do.
var forLooking = strings.Fields(`info events list-nodes node-history node-watts console-log list-deployments get-deployment
	list-reservations list-environments get-environment diff`)

const (
	linkTime, sessionTime = 10 * time.Minute, 12 * time.Hour
	maxPasses             = 100 // of one user; the oldest goes
)

// pass is a link's code, or the session that it was traded for. Both end with the server, and with the token that made them.
type pass struct {
	user, token string
	session     bool
	expires     time.Time
}

type passes struct {
	mu     sync.Mutex
	byHash map[string]pass
}

func (p *passes) add(one pass) (secret string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.byHash, func(_ string, old pass) bool { return time.Now().After(old.expires) })
	oldest, count := "", 0
	for hash, old := range p.byHash {
		if old.user == one.user {
			if count++; oldest == "" || old.expires.Before(p.byHash[oldest].expires) {
				oldest = hash
			}
		}
	}
	if count >= maxPasses {
		delete(p.byHash, oldest)
	}
	secret = rand.Text()
	p.byHash[hashSecret(secret)] = one
	return secret
}

// find uses up a link's code.
func (p *passes) find(secret string, session bool) (pass, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	one, ok := p.byHash[hashSecret(secret)]
	if ok = ok && one.session == session && time.Now().Before(one.expires); ok && !session {
		delete(p.byHash, hashSecret(secret))
	}
	return one, ok
}

func (s *Server) webLink(c *call, _ *struct{}) (link api.WebLink, _ error) {
	c.note("", "")
	link.Code = s.passes.add(pass{user: c.user.Name, token: c.token, expires: time.Now().Add(linkTime)})
	if url := s.site().Web.URL; url != "" {
		link.URL = api.WebURL(url, link.Code)
	}
	return link, nil
}

var errNoSession = errors.New("this link is used up, or this session is over; run `deployer web` for a new one")

// webLogin trades the code in the body for a session's secret. The page keeps that itself, since a cookie would go to every port of its host.
func (s *Server) webLogin(w http.ResponseWriter, r *http.Request) {
	code, _ := io.ReadAll(io.LimitReader(r.Body, 100))
	one, ok := s.passes.find(string(code), false)
	if !ok {
		http.Error(w, errNoSession.Error(), http.StatusUnauthorized)
		return
	}
	one.session, one.expires = true, time.Now().Add(sessionTime)
	fmt.Fprint(w, s.passes.add(one))
}

type fromWebKey struct{}

// webHandler serves all below api.WebPath.
func (s *Server) webHandler(operations http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", s.webLogin)
	mux.HandleFunc("GET /v1/", func(w http.ResponseWriter, r *http.Request) {
		operations.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), fromWebKey{}, true)))
	})
	mux.Handle("GET /", web.Files())
	return web.Guarded(http.StripPrefix(strings.TrimSuffix(api.WebPath, "/"), mux))
}

func (s *Server) listenToBrowsers(page http.Handler) error {
	config := s.site().Web
	if config.Listen == "" {
		return nil
	}
	// The files are read at each handshake, so a renewed certificate needs no restart.
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		cert, err := tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
		return &cert, err
	}
	if _, err := load(nil); err != nil && config.CertFile != "" {
		return fmt.Errorf("web: %w", err)
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("web: %w", err)
	} else if config.CertFile != "" {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: load})
	}
	mux := http.NewServeMux()
	mux.Handle(api.WebPath, page)
	mux.Handle("GET /{$}", http.RedirectHandler(api.WebPath, http.StatusFound))
	s.serveHTTP(listener, mux, withConn, maxConnections)
	return nil
}
