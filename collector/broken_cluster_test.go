package collector_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// TestABrokenCluster has a control plane of its own, because it breaks discovery, restarts the API server and restores etcd.
func TestABrokenCluster(t *testing.T) {
	t.Parallel()
	plane := testenv.NewControlPlane(t, testenv.Options{})
	r := newRig(t, plane, "--include", "configmaps,widgets")
	between := r.behindRelay(t)
	namespace := r.namespace(t)

	t.Run("a kind that is left out is warned of for the time that its group failed", func(t *testing.T) {
		r := newRig(t, plane, "--include", "configmaps")
		// Without its CRD, a kind's age is as unknown as that of an aggregated API.
		r.behindRelay(t).spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
			forbidden := strings.HasSuffix(request.URL.Path, "/customresourcedefinitions")
			if forbidden {
				w.WriteHeader(http.StatusForbidden)
			}
			return forbidden
		})
		kind, namespace := newWidgets(plane), r.namespace(t)
		kind.define(t)
		defer kind.undefine(t)
		kind.put(t, namespace, "one", `{"v":"1"}`)
		kind.breakGroup(t)
		r.start(t)
		r.expectCoverage(t, "*."+kind.group, record.Failing)
		failing := time.Now()
		t.Log("the question will be about a recording before the latest")
		r.patchNamespace(t, namespace, `{"labels":null}`)
		r.expectEnding(t, namespaceSubject(namespace), "stopped")
		r.patchNamespace(t, namespace, fmt.Sprintf(`{"labels":{"rig":%q}}`, r.label["rig"]))
		r.expectEnding(t, namespaceSubject(namespace), "started")
		r.stop(t)
		r.start(t)
		plane.Kubectl(t, "", "delete", "apiservice", "v1."+kind.group, "v2."+kind.group)
		r.expectCoverage(t, "*."+kind.group, record.Removed)
		r.expectCoverage(t, kind.kind(), record.Excluded)
		get := "get " + kind.kind() + " --strict -n " + namespace + " --at " + failing.Format(time.RFC3339Nano)
		testenv.Must(t, r.command(t, get, 1, kind.kind()+" not covered since"))
	})

	t.Run("a kind that is removed before it could be read leaves a gap", func(t *testing.T) {
		r.start(t)
		kind := newWidgets(plane)
		reads := func(request string) bool { return strings.Contains(request, kind.group+"/v2/widgets") }
		between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
			if reads(request.URL.Path) {
				http.Error(w, "try later", http.StatusInternalServerError)
			}
			return reads(request.URL.Path)
		})
		kind.define(t)
		kind.put(t, namespace, "unseen", `{"v":"1"}`)
		testenv.Eventually(t, func() error {
			if between.count(reads) == 0 {
				return errors.New("the collector has not tried to read the kind")
			}
			return nil
		})
		kind.undefine(t)
		between.spoilWith(func(http.ResponseWriter, *http.Request) bool { return false })
		r.expectCoverage(t, kind.kind(), record.Removed)
		r.expect(t, "_gap."+subjects.Escape(kind.group)+".widgets", "gap")
		r.stop(t)
	})

	t.Run("APIs that fail leave the rest recorded", func(t *testing.T) {
		registerMissingService(t, plane, "early.example.com")
		r.start(t)
		r.expectCoverage(t, "*.early.example.com", record.Failing)
		r.collector.AwaitOutput(t, "early.example.com")

		registerMissingService(t, plane, "late.example.com")
		r.expectCoverage(t, "*.late.example.com", record.Failing)
		hijacked, unconvertible := newWidgets(plane), newWidgets(plane)
		for _, kind := range []widgets{hijacked, unconvertible} {
			kind.define(t)
			kind.put(t, namespace, "one", `{"v":"1"}`)
			r.expect(t, kind.subject(namespace, "one"), "snapshot:1", "created:1")
		}
		unconvertible.redefine(t, fmt.Sprintf(`[{"op":"replace","path":"/spec/conversion","value":{"strategy":"Webhook",
			"webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://%s/"}}}}]`, testenv.FreeAddress()))
		hijacked.breakGroup(t)
		r.expectCoverage(t, "*."+hijacked.group, record.Failing)
		r.stop(t)

		r.launch(t)
		r.put(t, namespace, "flows", "1")
		r.expect(t, mapSubject(namespace, "flows"), "created:1")
		r.expectCoverage(t, hijacked.kind(), record.Failing)
		r.expectCoverage(t, unconvertible.kind(), record.Failing)
		r.expect(t, hijacked.subject(namespace, "one"), "snapshot:1", "created:1")
		r.expect(t, unconvertible.subject(namespace, "one"), "snapshot:1", "created:1")
		r.stop(t)
		unconvertible.redefine(t, `[{"op":"replace","path":"/spec/conversion","value":{"strategy":"None"}}]`)
	})
	r.args = append(r.args, "--exclude", "widgets")

	var backup string
	t.Run("expired history gives a gap and inferred changes", func(t *testing.T) {
		r.put(t, namespace, "a", "1")
		r.put(t, namespace, "b", "1")
		r.start(t)
		r.expect(t, mapSubject(namespace, "b"), "created:1")
		r.stop(t)
		changeWhileDown(t, r, namespace)
		testenv.Must(t, plane.CompactEtcd(t.Context()))
		testenv.Must(t, plane.CycleEtcd(t.Context(), func(dataDir string) error {
			backup = dataDir + "-backup"
			return os.CopyFS(backup, os.DirFS(dataDir))
		}))

		var lists atomic.Int32
		between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
			if !strings.HasSuffix(request.URL.Path, "/configmaps") || request.URL.Query().Get("limit") != "500" || listsExactly(request) {
				return false
			}
			switch lists.Add(1) {
			case 1:
				http.Error(w, "try later", http.StatusInternalServerError)
			case 2:
				fmt.Fprint(w, `{"metadata":{"resourceVersion":"999999"},"items":[`)
			case 3:
				fmt.Fprint(w, `{"metadata":{"resourceVersion":"999999","continue":"next"},"items":[]}`)
			case 4:
				http.Error(w, "the continue token is too old", http.StatusGone)
			default:
				return false
			}
			return true
		})
		r.start(t)
		ended := r.expect(t, mapSubject(namespace, "a"), "created:1 deleted?:1")[1]
		r.expect(t, mapSubject(namespace, "b"), "created:1 updated?:3")
		r.expect(t, mapSubject(namespace, "c"), "")
		r.expect(t, mapSubject(namespace, "flows"), "created:1")
		gaps := r.expectEnding(t, "_gap.core.configmaps", "delayed gap")
		if gaps[len(gaps)-1].Sequence > ended.Sequence || lists.Load() < 5 {
			t.Errorf("the gap does not come first, or only %d lists were made", lists.Load())
		}
		r.stop(t)
	})

	t.Run("a restored etcd starts a new epoch", func(t *testing.T) {
		r.start(t)
		// Enough to stay ahead of what the API server writes when it starts.
		newChurn(r, namespace).write(t, 200)
		r.put(t, namespace, "b", "4")
		r.expectEnding(t, mapSubject(namespace, "b"), "updated:4")
		testenv.Must(t, plane.CycleEtcd(t.Context(), func(dataDir string) error {
			if err := os.RemoveAll(dataDir); err != nil {
				return err
			}
			return os.Rename(backup, dataDir)
		}))
		r.expectEnding(t, mapSubject(namespace, "busy-0"), "deleted?:33")
		r.put(t, namespace, "b", "5")
		found := r.expect(t, mapSubject(namespace, "b"), "created:1 updated?:3 updated:4 updated?:3 updated:5")
		if epoch := found[4].Position.Epoch; epoch != 1 {
			t.Errorf("the epoch is %d", epoch)
		}
		r.expectEnding(t, "_gap.core.configmaps", "gap gap")
		r.stop(t)
	})

	t.Run("another cluster may not write the stream", func(t *testing.T) {
		before := len(r.records(t, ""))
		r.kubeconfig = testenv.Shared(t).Kubeconfig
		if status := r.launch(t).Wait(); status != 1 || !strings.Contains(r.collector.Stderr(), "belongs to another cluster") {
			t.Errorf("exit status %d: %s", status, r.collector.Stderr())
		}
		if after := len(r.records(t, "")); after != before {
			t.Errorf("it wrote %d records", after-before)
		}
	})
}

func registerMissingService(t *testing.T, plane *testenv.ControlPlane, group string) {
	t.Helper()
	plane.Kubectl(t, fmt.Sprintf(`{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService","metadata":{"name":"v1.%s"},
		"spec":{"group":%[1]q,"version":"v1","groupPriorityMinimum":100,"versionPriority":1,"insecureSkipTLSVerify":true,
		"service":{"namespace":"default","name":"missing"}}}`, group), "create", "--validate=false", "-f", "-")
}

// breakGroup hands the kind's API group to a service that does not exist.
func (w widgets) breakGroup(t *testing.T) {
	t.Helper()
	for _, version := range []string{"v1", "v2"} {
		w.plane.Kubectl(t, "", "patch", "apiservice", version+"."+w.group, "--type=merge", "-p",
			`{"metadata":{"labels":null},"spec":{"service":{"namespace":"default","name":"missing"},"insecureSkipTLSVerify":true}}`)
	}
}
