package collector_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// These tests ask what a reader is told while a real collector cannot record something.

func TestAKindThatIsForbiddenWhileItsNamespaceIsDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.put(t, namespace, "a", "1")
	r.start(t)
	r.stop(t)

	var allowed atomic.Bool
	between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		forbidden := strings.HasSuffix(request.URL.Path, "/configmaps") && !allowed.Load()
		if forbidden {
			w.WriteHeader(http.StatusForbidden)
		}
		return forbidden
	})
	r.start(t)
	r.remove(t, namespace, "a")
	r.deleteEmptyNamespace(t, namespace)
	r.expectEnding(t, namespaceSubject(namespace), "stopped")
	testenv.Must(t, r.command(t, "get cm --strict -n "+namespace, 1, "configmaps"))

	allowed.Store(true)
	r.expect(t, mapSubject(namespace, "a"), "snapshot:1 deleted?:1")
	testenv.Eventually(t, func() error { return r.command(t, "get cm --strict -n "+namespace, 0, "No objects") })
}

func TestAnObjectThatDoesNotFitIsNotCalledADelay(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	testenv.Must(t, r.command(t, "setup --max-bytes 1Mi", 0))
	namespace := r.namespace(t)
	r.start(t)
	r.put(t, namespace, "first", strings.Repeat("x", 600_000))
	r.expectEnding(t, mapSubject(namespace, "first"), "x")
	r.put(t, namespace, "second", strings.Repeat("x", 600_000))
	r.put(t, namespace, "small", "1")
	r.expectCoverage(t, "configmaps", record.Failing)

	testenv.Must(t, r.command(t, "get cm --strict -n "+namespace, 1, "full"))
	testenv.Must(t, r.command(t, "status --strict", 1, "full"))
	r.expect(t, "_gap.core.configmaps", "")
}

func TestAStoppingCollectorVouchesForNoBlindTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	proxy := testenv.NewProxy(t, r.plane.Address)
	r.kubeconfig = t.TempDir() + "/kubeconfig"
	testenv.Must(t, r.plane.WriteKubeconfig(r.kubeconfig, proxy.Address, r.plane.Token("admin")))
	namespace := r.namespace(t)
	r.put(t, namespace, "a", "1")
	r.start(t)
	get := func(at time.Time) string {
		return "get cm --strict -n " + namespace + " --at " + at.Format(time.RFC3339Nano)
	}
	seen := time.Now()
	testenv.Eventually(t, func() error { return r.command(t, get(seen), 0) })

	proxy.Refuse(true)
	r.remove(t, namespace, "a")
	blind := time.Now()
	r.stop(t)
	testenv.Must(t, r.command(t, get(blind), 1))
	testenv.Must(t, r.command(t, get(seen), 0))
}
