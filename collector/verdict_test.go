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

func TestANewKindThatNeitherWorksNorFailsIsWarnedOf(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	kind, namespace := newWidgets(plane), plane.CreateNamespace(t, "named", nil, nil)
	r := newRig(t, plane, "--include", kind.kind(), "--namespaces", namespace)
	between := r.behindRelay(t)
	answering := make(chan struct{})
	between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		// A collector with only Roles cannot look up when a kind was defined.
		if strings.HasSuffix(request.URL.Path, "/customresourcedefinitions") {
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		if strings.Contains(request.URL.Path, kind.group) && strings.HasSuffix(request.URL.Path, "/widgets") {
			select {
			case <-answering:
			case <-request.Context().Done():
			}
		}
		return false
	})
	r.start(t)
	started := r.expect(t, namespaceSubject(namespace), "started")[0].Time
	// A discovery must lack the kind for longer than discovery can trail the cluster.
	time.Sleep(time.Until(started.Add(7 * time.Second)))
	testenv.Eventually(t, func() error { return r.command(t, "get ns --at now --strict -n "+namespace, 0) })

	kind.define(t)
	defer kind.undefine(t)
	kind.put(t, namespace, "one", `{"v":"1"}`)
	testenv.Must(t, r.command(t, "get --at now -n "+namespace, 0, "confirmed yet that it has recorded "+kind.kind()))

	t.Log("its gap begins when it was installed, and not when the recording did")
	close(answering)
	r.expect(t, kind.subject(namespace, "one"), "snapshot:1")
	if gaps := r.gaps(t); len(gaps) != 1 || !gaps[0].From.After(started) {
		t.Errorf("the recording started at %s, and the gaps are %+v", started, gaps)
	}
}

func TestAKindThatIsLeftOutIsWarnedOfSinceItWasInstalled(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	kind, namespace := newWidgets(r.plane), r.namespace(t)
	get := func(resource string, at time.Time) string {
		return "get " + resource + " --strict -n " + namespace + " --at " + at.Format(time.RFC3339Nano)
	}
	r.start(t)
	t.Log("a collector that is ready has noted every kind that it leaves out")
	if notes := r.records(t, "_kind._all.secrets"); len(notes) != 1 {
		t.Errorf("the notes on Secrets are %+v", notes)
	}
	before := time.Now()
	testenv.Eventually(t, func() error { return r.command(t, get("cm", before), 0) })
	r.stop(t)

	// A CRD's creation time has whole seconds.
	time.Sleep(time.Until(before.Add(time.Second)))
	kind.define(t)
	defer kind.undefine(t)
	kind.put(t, namespace, "one", `{"v":"1"}`)
	unwatched := time.Now()
	r.start(t)
	r.expectCoverage(t, kind.kind(), record.Excluded)
	testenv.Must(t, r.command(t, get(kind.kind(), unwatched), 1, kind.kind()+" not covered since"))
	testenv.Must(t, r.command(t, get(kind.kind(), before), 0))
}

func TestLeavingAKindOutUnderOtherFlagsSpoilsNoEarlierAnswer(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	kind := newWidgets(plane)
	kind.define(t)
	defer kind.undefine(t)
	r := newRig(t, plane, "--include", kind.kind())
	namespace := r.namespace(t)
	get := func() string {
		return "get " + kind.kind() + " --strict -n " + namespace + " --at " + time.Now().Format(time.RFC3339Nano)
	}
	r.start(t, "--namespace-selector=", "--namespaces", namespace)
	recorded := get()
	testenv.Eventually(t, func() error { return r.command(t, recorded, 0) })
	time.Sleep(2 * time.Second) // A gap begins a second early.
	r.stop(t)

	r.start(t, "--exclude", kind.kind())
	testenv.Must(t, r.command(t, get(), 1, kind.kind()+" not covered since"))
	testenv.Must(t, r.command(t, recorded, 0))
}
