// Package ui serves decklog's web page and the JSON behind it. It reads the log
// through package history only.
//
// Without a Kubernetes configuration the page is for the user of this machine:
// it listens on loopback and answers only to loopback names. With one, every
// read needs a bearer token, and shows only what the token's holder may list.
package ui

import (
	"cmp"
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/internal/core/reload"
)

//go:embed static
var embedded embed.FS

// contentPolicy allows only the page's own files. With no Trusted Types policy,
// a browser also refuses every way of turning a string into markup or script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const (
	// maxTimelines keeps open tabs from using up the stream's consumers.
	maxTimelines = 64
	// maxRebuilds bounds how many states of a namespace are in memory at once.
	maxRebuilds = 4
	// freshNotesPause bounds the work that open pages cause the collectors while the log is behind.
	freshNotesPause = 10 * time.Second
)

// DefaultReviewInterval stands in for a zero [Config.ReviewInterval].
const DefaultReviewInterval = 30 * time.Second

// Config is what a [Server] needs.
type Config struct {
	Listener net.Listener
	// TLS, if set, makes the server speak HTTPS.
	TLS     *tls.Config
	History *history.Log
	// Reachable returns why the log cannot be reached now, or nil. It must not block.
	Reachable func() error
	// Conn, if set, is for asking whether the collectors still answer. The log alone tells that over a minute later.
	Conn *nats.Conn
	// Kube, if set, is the API server that reviews viewers' tokens. Off loopback it is required.
	Kube *rest.Config
	// Audiences, if set, are the only audiences whose tokens are accepted.
	Audiences []string
	// ReviewInterval is how long the API server's word on a token and its rights is trusted.
	ReviewInterval time.Duration
	Log            zerolog.Logger
}

// Server serves the page.
type Server struct {
	config    Config
	history   *history.Log
	reviewer  *reviewer
	timelines chan struct{}
	rebuilds  chan struct{}
	// These say whether a collector has ever answered this server, and whether its NATS login may not ask one.
	checkupAnswered, checkupDenied atomic.Bool
	freshNotes                     rate.Sometimes
}

// New returns a server, which takes over the listener when it runs.
func New(config Config) (s *Server, err error) {
	s = &Server{
		config: config, history: config.History,
		timelines: make(chan struct{}, maxTimelines), rebuilds: make(chan struct{}, maxRebuilds),
		freshNotes: rate.Sometimes{Interval: freshNotesPause},
	}
	switch {
	case config.Kube != nil:
		s.reviewer, err = newReviewer(config.Kube, config.Audiences, cmp.Or(config.ReviewInterval, DefaultReviewInterval))
	case !OnLoopback(config.Listener):
		err = fmt.Errorf("%s can be reached from other machines, so the page needs an API server to check tokens", config.Listener.Addr())
	}
	return s, err
}

// ServerTLS returns a configuration that reads a certificate's files for each
// new connection, so that a renewal needs no restart.
func ServerTLS(certFile, keyFile string) (*tls.Config, error) {
	load := func() (tls.Certificate, error) { return tls.LoadX509KeyPair(certFile, keyFile) }
	current, err := reload.Every(0, load, func(error) {})
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate and its key: %w", certFile, keyFile, err)
	}
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return new(current()), nil }
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate}, nil
}

// OnLoopback reports whether only this machine can connect to a listener.
func OnLoopback(listener net.Listener) bool {
	address, err := netip.ParseAddrPort(listener.Addr().String())
	return err == nil && address.Addr().IsLoopback()
}

// URL returns where a browser on this machine finds the page.
func (s *Server) URL() string {
	scheme, host := "http", s.config.Listener.Addr().String()
	if s.config.TLS != nil {
		scheme = "https"
	}
	if address, err := netip.ParseAddrPort(host); err == nil && address.Addr().IsUnspecified() {
		host = fmt.Sprintf("localhost:%d", address.Port())
	}
	return scheme + "://" + host + "/"
}

// Ready returns why the page cannot read the log, or nil.
func (s *Server) Ready() error { return s.config.Reachable() }

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	listener := s.config.Listener
	if s.config.TLS != nil {
		listener = tls.NewListener(listener, s.config.TLS)
	}
	routes := s.routes()
	return probes.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A timeline never ends by itself, and would hold up the shutdown.
		request, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		s.guard(w, r.WithContext(request), routes)
	}))
}

func (s *Server) routes() http.Handler {
	static, _ := fs.Sub(embedded, "static") // The name is valid.
	mux := probes.Handler(s.Ready)
	mux.Handle("GET /", http.FileServerFS(static))
	mux.Handle("GET /api/session", s.api(answer(s.session)))
	mux.Handle("GET /api/timeline", s.api(s.inNamespace(s.timeline)))
	mux.Handle("GET /api/record", s.api(s.inNamespace(answer(s.record))))
	mux.Handle("GET /api/blame", s.api(s.inNamespace(answer(s.blame))))
	mux.Handle("GET /api/health", s.api(s.inNamespace(answer(s.health))))
	mux.Handle("GET /api/state", s.api(s.inNamespace(answer(s.state))))
	mux.Handle("GET /api/compare", s.api(s.inNamespace(answer(s.compare))))
	mux.Handle("GET /api/coverage", s.api(s.inNamespace(answer(s.coverage))))
	mux.Handle("GET /api/check", s.api(s.inNamespace(answer(s.checkTimeline))))
	return mux
}

// guard keeps other sites, open in the same browser, away from the log.
func (s *Server) guard(w http.ResponseWriter, r *http.Request, next http.Handler) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	// Any site can point a name of its own at 127.0.0.1, and so pass for the page's origin.
	case s.reviewer == nil && !isLoopbackName(r.Host):
		http.Error(w, "This page answers only to localhost and loopback addresses. "+
			"To serve it under another name, run decklog ui with --require-token.", http.StatusForbidden)
	case strings.HasPrefix(r.URL.Path, "/api/") && (site == "cross-site" || site == "same-site"):
		s.fail(w, r, refusal{http.StatusForbidden, errors.New("other sites may not read the log")})
	default:
		next.ServeHTTP(w, r)
	}
}

func isLoopbackName(hostAndPort string) bool {
	host, _, err := net.SplitHostPort(hostAndPort)
	if err != nil {
		host = strings.Trim(hostAndPort, "[]")
	}
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || err == nil && address.IsLoopback()
}
