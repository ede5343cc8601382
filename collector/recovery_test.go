package collector_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// churn makes changes to a few ConfigMaps, and remembers the versions that the API server acknowledged.
type churn struct {
	*rig
	namespace string
	versions  map[string][]string
}

func newChurn(r *rig, namespace string) *churn {
	return &churn{rig: r, namespace: namespace, versions: map[string][]string{}}
}

func (c *churn) write(t *testing.T, changes int) {
	t.Helper()
	for i := range changes {
		name := fmt.Sprint("busy-", i%6)
		c.versions[name] = append(c.versions[name], c.put(t, c.namespace, name, fmt.Sprint(len(c.versions[name]))))
	}
}

// expectAll waits until the log holds each acknowledged change once, in order.
func (c *churn) expectAll(t *testing.T) {
	t.Helper()
	for name, want := range c.versions {
		c.await(t, mapSubject(c.namespace, name), func(found []record.Record) error {
			var got []string
			for _, rec := range found {
				got = append(got, rec.ResourceVersion)
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("got %v, want %v", got, want)
			}
			return nil
		})
	}
}

func startChurn(t *testing.T, plane *testenv.ControlPlane) *churn {
	t.Helper()
	r := newRig(t, plane, "--include", "configmaps")
	c := newChurn(r, r.namespace(t))
	r.start(t)
	return c
}

func TestRestartReplaysWhatHappenedMeanwhile(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "cm", "--keep-heartbeats", "--include", "leases")
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.put(t, namespace, "a", "1")
	r.put(t, namespace, "b", "1")
	r.start(t)
	r.stop(t)

	lists := func() int {
		return between.count(func(request string) bool { return strings.Contains(request, "configmaps?limit=500") })
	}
	before := lists()
	r.start(t)
	r.expect(t, namespace, "started snapshot:1 snapshot:1")
	r.expect(t, "_gap.core.configmaps", "")
	if lists() != before {
		t.Error("a restart listed again")
	}
	renewLease(t, r, namespace, "a", "a")
	r.expect(t, namespace+".coordination_k8s_io.leases.leader", "created updated updated deleted")
	r.stop(t)

	changeWhileDown(t, r, namespace)
	r.start(t)
	r.expect(t, mapSubject(namespace, "a"), "snapshot:1 deleted:1")
	r.expect(t, mapSubject(namespace, "b"), "snapshot:1 updated:2 updated:3")
	r.expect(t, mapSubject(namespace, "c"), "created:1 deleted:1")
	r.expect(t, "_gap.core.configmaps", "delayed")
	r.stop(t)

	// Kinds replay side by side, so this one may pass the change before the namespace's recording starts.
	brief := r.namespace(t)
	r.put(t, brief, "d", "1")
	changed := time.Now()
	r.patchNamespace(t, brief, `{"labels":null}`)
	r.start(t)
	r.expect(t, namespaceSubject(brief), "started created stopped")
	if story(r.records(t, mapSubject(brief, "d"))) != "created:1" {
		r.expectGapAround(t, changed)
	}
}

func changeWhileDown(t *testing.T, r *rig, namespace string) {
	r.remove(t, namespace, "a")
	r.put(t, namespace, "b", "2")
	r.put(t, namespace, "b", "3")
	r.put(t, namespace, "c", "1")
	r.remove(t, namespace, "c")
}

func TestNothingIsLostOrRepeatedAcrossKills(t *testing.T) {
	t.Parallel()
	c := startChurn(t, testenv.Shared(t))

	c.write(t, 30)
	c.collector.Kill()
	c.write(t, 360)
	c.start(t)
	c.expectAll(t)

	c.write(t, 30)
	c.nats.Kill()
	c.write(t, 360)
	c.nats.Start(t)
	c.expectAll(t)

	// A power cut takes the acknowledged tail of the stream with it.
	earlier := t.TempDir()
	c.nats.Stop()
	testenv.Must(t, os.CopyFS(earlier, os.DirFS(c.nats.StoreDir)))
	c.nats.Start(t)
	c.write(t, 30)
	c.expectAll(t)
	c.nats.Kill()
	testenv.Must(t, os.RemoveAll(c.nats.StoreDir))
	testenv.Must(t, os.CopyFS(c.nats.StoreDir, os.DirFS(earlier)))
	c.seen = nil
	c.nats.Start(t)
	c.write(t, 30)
	c.expectAll(t)
}

func TestAFullStreamRefusesLoudlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := startChurn(t, testenv.Shared(t))
	limit := func(size string) {
		if result := testenv.Decklog(t, "setup", "--nats-url", c.nats.URL, "--max-bytes", size); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
	}
	limit("200KB")
	c.write(t, 300)
	c.collector.AwaitOutput(t, "the stream is full")
	if _, err := testenv.Get("http://" + c.listen + "/readyz"); err == nil {
		t.Error("the collector is ready although it cannot write")
	}
	limit("0")
	c.expectAll(t)
	c.collector.AwaitReady(t, c.listen)
}

func TestCollectorsShareTheKindsAndTakeOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps,*.apps,*.batch,*.networking.k8s.io,*.rbac.authorization.k8s.io")
	c := newChurn(r, r.namespace(t))
	watches := func(listen string) (count int) {
		metrics, _ := testenv.Get("http://" + listen + "/metrics")
		_, line, _ := strings.Cut(metrics, "\ndecklog_collector_watches ")
		_, _ = fmt.Sscan(line, &count)
		return count
	}
	first, firstListen := r.start(t), r.listen
	all := watches(firstListen)
	expectShares := func(listens ...string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			total := 0
			for _, listen := range listens {
				total += watches(listen)
			}
			if total != all || all < 10 {
				return fmt.Errorf("%d collectors own %d watches of %d", len(listens), total, all)
			}
			return nil
		})
	}

	second, secondListen := r.start(t), r.listen
	c.write(t, 30)
	r.start(t)
	expectShares(firstListen, secondListen, r.listen)

	began := time.Now()
	first.Stop()
	expectShares(secondListen, r.listen)
	t.Logf("a stopped collector was replaced in %s", time.Since(began))
	c.write(t, 30)

	began = time.Now()
	second.Kill()
	c.write(t, 30)
	expectShares(r.listen)
	t.Logf("a killed collector was replaced in %s", time.Since(began))
	c.expectAll(t)
}

func TestCollectorsWithOtherFlagsShareNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t))
	c := newChurn(r, r.namespace(t))
	r.start(t, "--log=false", "--sync-feed")
	r.start(t, "--include", "configmaps").AwaitOutput(t, "has other flags")
	c.write(t, 6)
	c.expectAll(t)
}

func TestAnIdleKindWithoutBookmarksStaysCovered(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "events", "--watch-silence=2s")
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.start(t)
	testenv.Eventually(t, func() error {
		if count := between.count(func(request string) bool { return strings.Contains(request, "/events?allowWatchBookmarks") }); count < 7 {
			return fmt.Errorf("only %d watches so far", count)
		}
		return nil
	})
	_, err := r.plane.Client.CoreV1().Events(namespace).Create(t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "one"}, InvolvedObject: corev1.ObjectReference{Namespace: namespace},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	r.expect(t, namespace+".core.events.one", "created")
	r.expect(t, "_kind._all.events", "coverage")
}

func TestAServerWithoutAggregatedDiscoveryIsRecorded(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "cm,deploy")
	r.behindRelay(t).spoilWith(func(_ http.ResponseWriter, request *http.Request) bool {
		request.Header.Set("Accept", "application/json")
		return false
	})
	namespace := r.namespace(t)
	r.put(t, namespace, "a", "1")
	r.start(t)
	r.expect(t, namespace, "started snapshot:1")
	r.expectCoverage(t, "deployments.apps", record.Covered)
}

func TestAHungWatchIsOpenedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps", "--watch-silence=2s")
	var hung atomic.Bool
	r.behindRelay(t).spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		if !watchesMaps(request) || r.recordedAnything(request) && hung.Swap(true) {
			return false
		}
		w.(http.Flusher).Flush()
		<-request.Context().Done()
		return true
	})
	namespace := r.namespace(t)
	r.start(t)
	r.put(t, namespace, "a", "1")
	r.expect(t, mapSubject(namespace, "a"), "created:1")
}

// recordedAnything reports whether a ConfigMap watch now begins after the first namespace was taken up.
func (r *rig) recordedAnything(request *http.Request) bool {
	found, _ := r.log(request.Context())
	return slices.ContainsFunc(found, func(rec record.Record) bool { return rec.Type == record.RecordingNote })
}

func TestAKindRemovedWhileDownGetsItsEnds(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	gone, reborn := newWidgets(plane), newWidgets(plane)
	r := newRig(t, plane, "--include", gone.kind(), "--include", reborn.kind())
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.start(t)
	for _, kind := range []widgets{gone, reborn} {
		kind.define(t)
		r.expectCoverage(t, kind.kind(), record.Covered)
		kind.put(t, namespace, "one", `{"v":"1"}`)
		r.expect(t, kind.subject(namespace, "one"), "created:1")
	}
	r.stop(t)
	gone.undefine(t)
	reborn.undefine(t)
	reborn.define(t)
	defer reborn.undefine(t)
	reborn.put(t, namespace, "one", `{"v":"2"}`)

	r.start(t)
	r.expect(t, gone.subject(namespace, "one"), "created:1 deleted?:1")
	r.expectCoverage(t, gone.kind(), record.Removed)
	polls := func() int {
		return between.count(func(request string) bool { return strings.Contains(request, "/apis/"+gone.group) })
	}
	before := polls()
	r.expect(t, reborn.subject(namespace, "one"), "created:1 deleted:1 created:2")
	// An opt-out wakes every worker, and takes long enough for one that polls to show.
	r.patchNamespace(t, namespace, `{"labels":null}`)
	r.expect(t, namespaceSubject(namespace), "started stopped")
	if after := polls(); after > before {
		t.Errorf("the removed kind was asked for %d more times", after-before)
	}
}

func TestAStrayRecordIsFoundByComparing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	// A retention brings the comparison forward to every few seconds.
	testenv.Decklog(t, "setup", "--nats-url", r.nats.URL, "--retention", "64s")
	namespace := r.namespace(t)
	version := r.put(t, namespace, "real", "1")
	r.start(t)

	stray := r.expect(t, mapSubject(namespace, "real"), "snapshot:1")[0]
	stray.Address.Object.Name = "stray"
	stray.Subject, stray.Type, stray.Position.Version = rigLog.Object(stray.Address.Object), record.Created, version
	_, err := r.js.PublishMsg(t.Context(), &nats.Msg{Subject: stray.Subject, Header: stray.Header(), Data: stray.Data})
	testenv.Must(t, err)
	r.expect(t, mapSubject(namespace, "stray"), "created:1 deleted?:1")
	r.expect(t, "_gap.core.configmaps", "gap")
}

func TestNamedNamespacesNeedOnlyRoles(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	one, two := plane.CreateNamespace(t, "named", nil, nil), plane.CreateNamespace(t, "named", nil, nil)
	plane.Kubectl(t, "", "-n", one, "create", "serviceaccount", "collector")
	grant := func(namespace, resource, verbs string) {
		plane.Kubectl(t, fmt.Sprintf(`{"apiVersion":"v1","kind":"List","items":[
			{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":%[1]q},"rules":[{"apiGroups":[""],"resources":[%[1]q],"verbs":[%[2]s]}]},
			{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"RoleBinding","metadata":{"name":%[1]q},"roleRef":{"kind":"Role","name":%[1]q},
			 "subjects":[{"kind":"ServiceAccount","name":"collector","namespace":%[3]q}]}]}`, resource, verbs, one), "create", "--validate=false", "-n", namespace, "-f", "-")
	}
	grant(one, "configmaps", `"list","watch"`)
	grant(one, "namespaces", `"get"`)
	grant(two, "configmaps", `"list","watch"`)
	r := newRig(t, plane, "--include", "configmaps,serviceaccounts", "--namespaces", one)
	r.kubeconfig = plane.KubeconfigFor(t, plane.ServiceAccountToken(t, one, "collector"))
	r.start(t, "--namespaces", two)
	for _, namespace := range []string{one, two} {
		r.put(t, namespace, "a", "1")
		r.expect(t, namespace, "started created:1")
	}

	forbidden := "_kind." + one + "." + subjects.Escape("serviceaccounts")
	if note := r.expect(t, forbidden, "coverage")[0]; !strings.Contains(string(note.Data), "grant list and watch") {
		t.Errorf("the forbidden kind's state lacks the remedy: %s", note.Data)
	}
	grant(one, "serviceaccounts", `"list","watch"`)
	r.expect(t, one+".core.serviceaccounts.collector", "snapshot")
	r.expect(t, "_gap.core.serviceaccounts", "gap")

	r.stop(t)
	r.start(t)
	r.expect(t, namespaceSubject(two), "started stopped")
}
