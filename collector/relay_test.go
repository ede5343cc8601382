package collector_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/decklog/decklog/internal/test/testenv"
)

// relay stands between a collector and the real API server, to see its requests and to spoil some.
type relay struct {
	// spoil, if set, reports whether it has answered the request itself.
	spoil atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	// pace, if set, is called before each frame of a watch is passed on. It returns false to cut the watch.
	pace atomic.Pointer[func(request *http.Request, frame []byte) bool]

	mu       sync.Mutex
	requests []string
}

func (r *rig) behindRelay(t *testing.T) *relay {
	t.Helper()
	transport, err := rest.TransportFor(r.plane.Config)
	testenv.Must(t, err)
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0), ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(&url.URL{Scheme: "https", Host: r.plane.Address}) },
	}
	between := new(relay)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		between.mu.Lock()
		between.requests = append(between.requests, request.Method+" "+request.URL.String())
		between.mu.Unlock()
		if spoil := between.spoil.Load(); spoil == nil || !(*spoil)(w, request) {
			if request.URL.Query().Has("watch") {
				w = &pacedWriter{ResponseWriter: w, relay: between, request: request}
			}
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	testenv.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"relay": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"relay": {Cluster: "relay"}}, CurrentContext: "relay",
	}, r.kubeconfig))
	return between
}

func (r *relay) spoilWith(spoil func(http.ResponseWriter, *http.Request) bool) { r.spoil.Store(&spoil) }

func (r *relay) paceWith(pace func(*http.Request, []byte) bool) { r.pace.Store(&pace) }

type pacedWriter struct {
	http.ResponseWriter
	relay   *relay
	request *http.Request
	partial []byte
}

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *pacedWriter) Write(data []byte) (int, error) {
	w.partial = append(w.partial, data...)
	for end := bytes.IndexByte(w.partial, '\n'); end >= 0; end = bytes.IndexByte(w.partial, '\n') {
		frame := w.partial[:end+1]
		if pace := w.relay.pace.Load(); pace != nil && !(*pace)(w.request, frame) {
			return 0, io.ErrClosedPipe
		}
		if _, err := w.ResponseWriter.Write(frame); err != nil {
			return 0, err
		}
		w.ResponseWriter.(http.Flusher).Flush()
		w.partial = w.partial[end+1:]
	}
	return len(data), nil
}

func (r *relay) count(matches func(request string) bool) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.requests {
		if matches(request) {
			count++
		}
	}
	return count
}
