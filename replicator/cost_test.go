package replicator_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/test/testenv"
)

// requestLog is a proxy to the API server that notes each request.
type requestLog struct {
	kubeconfig string
	// refuse, if set, returns the status with which the proxy itself answers a request, or 0.
	refuse   atomic.Pointer[func(*http.Request) int]
	mu       sync.Mutex
	requests []string
}

// logRequests sends the replicators that start from now on through a proxy.
func (s *stack) logRequests(t testing.TB) *requestLog {
	t.Helper()
	transport, err := rest.TransportFor(s.Config)
	testenv.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: s.Address})
	proxy.Transport = transport
	log := &requestLog{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := r.Method + " " + r.URL.String()
		if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
			request += " (metadata)"
		}
		log.mu.Lock()
		log.requests = append(log.requests, request)
		log.mu.Unlock()
		if refuse := log.refuse.Load(); refuse != nil {
			if status := (*refuse)(r); status != 0 {
				http.Error(w, http.StatusText(status), status)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	config := fmt.Sprintf("clusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: c, context: {cluster: c}}]\ncurrent-context: c\n",
		server.URL)
	testenv.Must(t, os.WriteFile(log.kubeconfig, []byte(config), 0o600))
	s.requests = log
	return log
}

// assertUnread checks that no replicator has fetched a Secret's values.
func (l *requestLog) assertUnread(t testing.TB, secret *corev1.Secret) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.requests, "GET /api/v1/namespaces/"+secret.Namespace+"/secrets/"+secret.Name) {
		t.Errorf("the values of %s/%s were read", secret.Namespace, secret.Name)
	}
}

// take returns the requests since the last call that mention text.
func (l *requestLog) take(text string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.requests
	l.requests = nil
	return slices.DeleteFunc(taken, func(request string) bool { return !strings.Contains(request, text) })
}

func TestRequestsAndEventsStayFew(t *testing.T) {
	// The gauges count the whole cluster, and would move as the copies that other tests have left are repaired.
	s := &stack{cluster: cluster{testenv.NewControlPlane(t, testenv.Options{})}, nats: testenv.NewNATS(t)}
	log := s.logRequests(t)
	home := s.namespace(t)
	glob, targets := s.namespaces(t, 30)
	free, taken := targets[:20], targets[20:]
	s.startCollector(t)
	s.startReplicator(t)
	s.settle(t)

	s.createSecret(t, home, "db", "first", pairs{replicateTo: strings.Join(free, ",")})
	for i, value := range []string{"first", "second"} {
		if i > 0 {
			s.setValue(t, home, "db", value)
		}
		for _, namespace := range free {
			s.awaitValue(t, namespace, "db", value)
		}
		s.settle(t)
		if requests := log.take("/namespaces/" + strings.TrimSuffix(glob, "*")); len(requests) != len(free) {
			t.Errorf("%d copies took %q", len(free), requests)
		}
	}

	s.replicators[0].Stop()
	s.startReplicator(t)
	s.patchSecret(t, home, "db", annotation(replicateTo, strings.Join(free, " ")))
	s.settle(t)
	for _, request := range log.take("") {
		if strings.Contains(request, "watch") || strings.Contains(request, strings.TrimSuffix(glob, "*")) {
			t.Errorf("with every copy intact, the replicator sent %s", request)
		}
	}

	for _, namespace := range taken {
		s.createSecret(t, namespace, "db", "theirs", nil)
	}
	s.patchSecret(t, home, "db", annotation(replicateTo, glob))
	s.awaitEvent(t, home, "db", "Conflict", "and 5 more")
	if events := s.events(t, home, "db"); len(events) != 1 {
		t.Errorf("%d Events: %v", len(events), events)
	}
	// Each settle added a copy of its own.
	const markers = 4
	testenv.Eventually(t, func() error {
		got := []float64{s.metric(t, "copies_wanted"), s.metric(t, "copies_in_sync"),
			s.metric(t, "copies_in_conflict"), s.metric(t, "consumer_lag")}
		if !slices.Equal(got, []float64{30 + markers, 20 + markers, 10, 0}) {
			return fmt.Errorf("wanted, in sync, in conflict and lag are %v", got)
		}
		return nil
	})
	t.Run("a fan-out stops once its source is narrowed", func(t *testing.T) { aNarrowedSourceStopsItsFanOut(t, s) })
}

// aNarrowedSourceStopsItsFanOut holds a write until the source has dropped its namespace, and then makes it lose a race.
func aNarrowedSourceStopsItsFanOut(t *testing.T, s *stack) {
	home, dropped := s.namespace(t), s.namespace(t)
	var writes atomic.Int32
	held, release := make(chan struct{}), make(chan struct{})
	s.requests.refuse.Store(new(func(r *http.Request) int {
		if r.Method != http.MethodPost || r.URL.Path != "/api/v1/namespaces/"+dropped+"/secrets" || writes.Add(1) > 1 {
			return 0
		}
		close(held)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return http.StatusConflict
	}))
	wanted := s.metric(t, "copies_wanted")
	s.createSecret(t, home, "db", "v", pairs{replicateTo: dropped})
	<-held
	s.patchSecret(t, home, "db", annotation(replicateTo, ""))
	testenv.Eventually(t, func() error {
		if s.metric(t, "copies_wanted") != wanted {
			return fmt.Errorf("the replicator has not seen the change")
		}
		return nil
	})
	close(release)
	s.settle(t)
	if writes.Load() != 1 {
		t.Error("the value was sent to a namespace that the source had dropped")
	}
}
