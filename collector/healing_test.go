package collector_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func listsExactly(request *http.Request) bool {
	return request.URL.Query().Get("resourceVersionMatch") == "Exact"
}

// gaps returns those of every kind, without the delays.
func (r *rig) gaps(t *testing.T) (gaps []record.Interval) {
	t.Helper()
	for _, rec := range r.records(t, "_gap") {
		if rec.Type == record.Gap {
			gap, err := record.Note[record.Interval](rec)
			testenv.Must(t, err)
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// expectComplete waits until a namespace's whole history passes --strict, and demands that no kind has a gap.
func (r *rig) expectComplete(t *testing.T, namespace string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if gaps := r.gaps(t); len(gaps) > 0 {
			t.Fatalf("%d gaps, the first of them %+v", len(gaps), gaps[0])
		}
		return r.command(t, "history --strict -n "+namespace, 0)
	})
}

// TestHealing has a control plane of its own, because it restarts the API server and compacts etcd.
func TestHealing(t *testing.T) {
	t.Parallel()
	plane := testenv.NewControlPlane(t, testenv.Options{})
	restart := func(t *testing.T) {
		plane.KillAPIServers()
		testenv.Must(t, plane.StartAPIServer(t.Context()))
	}
	r := newRig(t, plane, "--events")
	c := newChurn(r, r.namespace(t))
	r.start(t)

	// The steps share a collector and a log, so they are not subtests, which would end what they start.
	t.Log("a restart under a running collector leaves no gap")
	restart(t)
	c.write(t, 6)
	c.expectAll(t)
	r.expectComplete(t, c.namespace)

	t.Log("nor does a kind that is installed, edited and deleted")
	kind := newWidgets(plane)
	kind.define(t)
	kind.put(t, c.namespace, "one", `{"v":"1"}`)
	kind.redefine(t, `[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/description","value":"edited"}]`)
	kind.put(t, c.namespace, "one", `{"v":"2"}`)
	r.expect(t, kind.subject(c.namespace, "one"), "created:1 updated:2")
	r.expectComplete(t, c.namespace)
	kind.undefine(t)
	r.expectCoverage(t, kind.kind(), record.Removed)
	r.expectComplete(t, c.namespace)

	t.Log("360 changes that no watch saw are recovered")
	r.collector.Kill()
	for i := range 20 {
		c.write(t, 8)
		r.put(t, c.namespace, fmt.Sprint("brief-", i), "1")
		c.write(t, 8)
		r.remove(t, c.namespace, fmt.Sprint("brief-", i))
	}
	restart(t)
	r.start(t)
	c.expectAll(t)
	for i := range 20 {
		r.expect(t, mapSubject(c.namespace, fmt.Sprint("brief-", i)), "created:1 deleted:1")
	}
	r.expectComplete(t, c.namespace)
	r.awaitGauge(t, "decklog_collector_gaps_total", 0, 0)

	t.Log("what etcd has compacted is a gap")
	r.collector.Kill()
	r.put(t, c.namespace, "lost", "1")
	r.put(t, c.namespace, "lost", "2")
	testenv.Must(t, plane.CompactEtcd(t.Context()))
	restart(t)
	r.start(t)
	r.expect(t, mapSubject(c.namespace, "lost"), "created?:2")
	testenv.Must(t, r.command(t, "history cm --strict -n "+c.namespace, 1, "compacted"))
}

func TestHealingThatFailsLeavesAGap(t *testing.T) {
	t.Parallel()
	spoilers := map[string]func(w http.ResponseWriter, request *http.Request, exactLists int32) (answered bool){
		"refused": func(w http.ResponseWriter, _ *http.Request, _ int32) bool {
			w.WriteHeader(http.StatusBadRequest)
			return true
		},
		"always failing": func(w http.ResponseWriter, _ *http.Request, _ int32) bool {
			w.WriteHeader(http.StatusInternalServerError)
			return true
		},
		"ignored": func(_ http.ResponseWriter, request *http.Request, _ int32) bool {
			query := request.URL.Query()
			query.Del("resourceVersion")
			query.Del("resourceVersionMatch")
			request.URL.RawQuery = query.Encode()
			return false
		},
		"compacted halfway": func(w http.ResponseWriter, _ *http.Request, exactLists int32) bool {
			if exactLists > 4 {
				w.WriteHeader(http.StatusGone)
			}
			return exactLists > 4
		},
	}
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.start(t)
	r.stop(t)
	for name, spoil := range spoilers {
		t.Run(name, func(t *testing.T) {
			object, earlier := strings.ReplaceAll(name, " ", "-"), len(r.gaps(t))
			for _, value := range []string{"1", "2", "3", "4"} {
				r.put(t, namespace, object, value)
			}
			var exactLists atomic.Int32
			between.expireOnceThen(func(w http.ResponseWriter, request *http.Request) bool {
				return listsExactly(request) && spoil(w, request, exactLists.Add(1))
			})
			r.start(t)
			r.expect(t, mapSubject(namespace, object), "created?:4")
			if gaps := r.gaps(t)[earlier:]; len(gaps) == 0 || gaps[0].ShortLivedOnly {
				t.Errorf("got the gaps %+v", gaps)
			}
			r.stop(t)
		})
	}
}

// expireOnceThen answers the next watch of ConfigMaps with 410, and leaves the other requests to spoil.
func (r *relay) expireOnceThen(spoil func(http.ResponseWriter, *http.Request) bool) {
	var expired atomic.Bool
	r.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		if watchesMaps(request) && !expired.Swap(true) {
			answerExpired(w)
			return true
		}
		return spoil(w, request)
	})
}

func TestAKillDuringHealingLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	between := r.behindRelay(t)
	c := newChurn(r, r.namespace(t))
	r.start(t)
	r.stop(t)
	c.write(t, 30)

	var exactLists atomic.Int32
	halfway := make(chan struct{})
	between.expireOnceThen(func(_ http.ResponseWriter, request *http.Request) bool {
		if listsExactly(request) && exactLists.Add(1) == 15 {
			close(halfway)
			<-request.Context().Done()
		}
		return false
	})
	r.launch(t)
	<-halfway
	r.collector.Kill()
	between.expireOnceThen(func(http.ResponseWriter, *http.Request) bool { return false })
	r.start(t)
	c.expectAll(t)
}

func TestAVersionThatIsBehindIsAskedForAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.start(t)
	r.stop(t)

	var lagged atomic.Bool
	between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		asksVersion := strings.HasSuffix(request.URL.Path, "/configmaps") && request.URL.Query().Get("limit") == "1"
		if !asksVersion || lagged.Swap(true) {
			return false
		}
		fmt.Fprint(w, `{"metadata":{"resourceVersion":"2"},"items":[]}`)
		return true
	})
	r.start(t)
	r.put(t, namespace, "a", "1")
	if epoch := r.expect(t, mapSubject(namespace, "a"), "created:1")[0].Position.Epoch; epoch != 0 || !lagged.Load() {
		t.Errorf("the epoch is %d, and a server lagged: %t", epoch, lagged.Load())
	}
	if gaps := r.gaps(t); len(gaps) > 0 {
		t.Errorf("got the gaps %+v", gaps)
	}
}

// Without a watch cache there are no bookmarks, so an idle kind's version stands still while etcd is compacted past it.
func TestIdleKindsOutlastCompactions(t *testing.T) {
	t.Parallel()
	plane := testenv.NewControlPlane(t, testenv.Options{APIServerFlags: []string{"--watch-cache=false", "--etcd-compaction-interval=10s"}})
	r := newRig(t, plane)
	namespace := r.namespace(t)
	r.start(t)
	r.expectComplete(t, namespace)
	maps := plane.Client.CoreV1().ConfigMaps(namespace)
	idle, err := maps.List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	exact := metav1.ListOptions{ResourceVersion: idle.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	testenv.Eventually(t, func() error {
		if _, err := maps.List(t.Context(), exact); !apierrors.IsResourceExpired(err) {
			return errors.Join(errors.New("not compacted yet"), err)
		}
		return nil
	})

	// A reader's question has each watch opened again.
	testenv.Eventually(t, func() error { return r.command(t, "get --at now --strict -n "+namespace, 0) })
	r.put(t, namespace, "a", "1")
	r.expect(t, mapSubject(namespace, "a"), "created:1")
	if gaps := r.gaps(t); len(gaps) > 0 {
		t.Errorf("got the gaps %+v", gaps)
	}
}
