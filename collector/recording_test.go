package collector_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding/spec"
	"github.com/cloudevents/sdk-go/v2/event"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// TestRecording shares one collector, on every kind, among the behaviours that need no fault.
func TestRecording(t *testing.T) {
	t.Parallel()
	// Every collector on a control plane obeys the opt-in annotation, so this one is not shared.
	plane := testenv.NewControlPlane(t, testenv.Options{Controllers: testenv.Housekeeping()})
	r := newRig(t, plane, "--redact", `cm:data.token,cm:data["password"]`)
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.put(t, namespace, "before", "1")
	r.start(t)

	for name, test := range map[string]func(*testing.T, *rig, string){
		"state then changes":          recordsStateThenChanges,
		"a namespace born opted in":   recordsFromBirth,
		"opting out and in":           recordsOptOutAndIn,
		"a namespace is deleted":      recordsNamespaceDeletion,
		"a kind comes and goes":       recordsNewAndRemovedKind,
		"a version is withdrawn":      recordsAcrossVersions,
		"lease renewals":              recordsNoBareRenewals,
		"secret values":               recordsNoSecretValue,
		"an oversized manifest":       recordsOversizedManifest,
		"awkward names":               recordsAwkwardNames,
		"an unclear opt-in is warned": warnsOfUnclearOptIn,
	} {
		t.Run(name, func(t *testing.T) { test(t, r, namespace) })
	}

	t.Run("the official SDK validates every record", func(t *testing.T) { validateCloudEvents(t, r) })
	if writes := between.count(func(request string) bool { return !strings.HasPrefix(request, "GET ") }); writes > 0 {
		t.Errorf("the collector made %d requests other than GET", writes)
	}
	r.expectComplete(t, namespace)
	r.expectCoverage(t, "events", record.Excluded)
	metrics, err := testenv.Get("http://" + r.listen + "/metrics")
	if err != nil || !strings.Contains(metrics, `decklog_collector_records_total{type="created"}`) {
		t.Errorf("metrics: %v\n%s", err, metrics)
	}
	r.stop(t)
}

func recordsStateThenChanges(t *testing.T, r *rig, namespace string) {
	other := r.plane.CreateNamespace(t, "unrecorded", nil, nil)
	r.put(t, other, "private", "1")
	version := r.put(t, namespace, "before", "2")
	r.remove(t, namespace, "before")
	found := r.expect(t, mapSubject(namespace, "before"), "snapshot:1 updated:2 deleted:2")
	if update := found[1]; update.ResourceVersion != version || update.Previous != found[0].Sequence || update.Manager == "" || update.Kind != "ConfigMap" {
		t.Errorf("headers: %+v", update)
	}
	if body := found[0].Data; manifest.Text(body, "apiVersion") != "v1" || manifest.Field(body, "metadata", "managedFields") != nil {
		t.Errorf("snapshot: %s", body)
	}
	r.expect(t, namespaceSubject(namespace), "started")
	r.expect(t, other, "")
}

func recordsFromBirth(t *testing.T, r *rig, _ string) {
	for range 3 {
		namespace := r.namespace(t)
		r.put(t, namespace, "brief", "1")
		r.put(t, namespace, "brief", "2")
		r.remove(t, namespace, "brief")
		r.expect(t, mapSubject(namespace, "brief"), "created:1 updated:2 deleted:2")
		r.expect(t, namespaceSubject(namespace), "started created")
	}
}

func recordsOptOutAndIn(t *testing.T, r *rig, _ string) {
	namespace := r.plane.CreateNamespace(t, "fickle", nil, map[string]string{"watch-namespace": " True "})
	for _, name := range []string{"kept", "edited", "removed"} {
		r.put(t, namespace, name, "1")
	}
	r.patchNamespace(t, namespace, `{"annotations":{"watch-namespace":"false"}}`)
	stopped := r.expect(t, namespaceSubject(namespace), "started created stopped")[2]
	if last := r.expect(t, mapSubject(namespace, "removed"), "created:1")[0]; last.Sequence > stopped.Sequence {
		t.Errorf("a change from before the opt-out came after its stop")
	}

	r.put(t, namespace, "edited", "2")
	r.put(t, namespace, "edited", "3")
	r.remove(t, namespace, "removed")
	r.patchNamespace(t, namespace, `{"labels":{"decklog.io/watch":"true"}}`)
	started := r.expect(t, namespaceSubject(namespace), "started created stopped started")[3]
	r.expect(t, mapSubject(namespace, "kept"), "created:1 snapshot:1")
	// Kinds have no order, so the last edits may be seen after the opt-in that followed them.
	r.expectEnding(t, mapSubject(namespace, "edited"), ":3")
	r.expect(t, mapSubject(namespace, "removed"), "created:1 deleted?:1", "created:1 deleted:1")
	for _, rec := range r.records(t, namespace) {
		if rec.Sequence > stopped.Sequence && rec.Sequence < started.Sequence {
			t.Errorf("recorded while opted out: %s", rec.Subject)
		}
	}
	r.patchNamespace(t, namespace, `{"labels":null}`)
}

func recordsNamespaceDeletion(t *testing.T, r *rig, _ string) {
	namespace := r.namespace(t)
	for i := range 100 {
		r.put(t, namespace, fmt.Sprint("object-", i), "1")
	}
	maps := r.plane.Client.CoreV1().ConfigMaps(namespace)
	hold := func(finalizers string) {
		_, err := maps.Patch(t.Context(), "object-0", types.MergePatchType, []byte(`{"metadata":{"finalizers":`+finalizers+`}}`), metav1.PatchOptions{})
		testenv.Must(t, err)
	}
	hold(`["example.com/hold"]`)
	testenv.Must(t, r.plane.Client.CoreV1().Namespaces().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
	r.expect(t, mapSubject(namespace, "object-0"), "created:1 updated:1 updated:1")
	hold("null")
	own := r.expectEnding(t, namespaceSubject(namespace), "updated deleted stopped")
	for i := range 100 {
		if found := r.expectEnding(t, mapSubject(namespace, fmt.Sprint("object-", i)), "deleted:1"); found[len(found)-1].Sequence > own[len(own)-1].Sequence {
			t.Errorf("object-%d ended after its namespace stopped", i)
		}
	}
}

func recordsNewAndRemovedKind(t *testing.T, r *rig, namespace string) {
	kind := newWidgets(r.plane)
	kind.define(t)
	kind.put(t, namespace, "one", `{"v":"1","n":9007199254740992}`)
	applied := time.Now()
	first := r.expect(t, kind.subject(namespace, "one"), "created:1")[0]
	t.Logf("the first object of a new kind was seen after %s", first.Time.Sub(applied))
	if notes := r.records(t, "_kind._all."+subjects.Escape(kind.kind())); len(notes) == 0 || notes[0].Sequence > first.Sequence {
		t.Error("the kind's first record came before its note, so a crash could leave the object live for ever")
	}
	kind.redefine(t, `[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/description","value":"edited"}]`)
	kind.put(t, namespace, "one", `{"v":"2","n":9007199254740993}`)
	if found := r.expectEnding(t, kind.subject(namespace, "one"), "updated:2"); !bytes.Contains(found[1].Data, []byte(`"n":9007199254740993`)) {
		t.Errorf("the integer is not exact: %s", found[1].Data)
	}

	r.undefineWhileWatched(t, kind, namespace)
	r.expectCoverage(t, kind.kind(), record.Removed)
	r.expectEnding(t, kind.subject(namespace, "one"), "updated:2 deleted:2")
	kind.define(t)
	kind.put(t, namespace, "one", `{"v":"3"}`)
	r.expectEnding(t, kind.subject(namespace, "one"), "deleted:2 created:3")
	r.expectCoverage(t, kind.kind(), record.Covered)
	r.undefineWhileWatched(t, kind, namespace)
}

// undefineWhileWatched first waits for a change that only the watch can have delivered. Earlier ones may
// have been healed, and a CRD that is deleted before its watch has opened rightly leaves a gap.
func (r *rig) undefineWhileWatched(t *testing.T, kind widgets, namespace string) {
	t.Helper()
	name := testenv.UniqueName("watched")
	kind.put(t, namespace, name, `{"v":"1"}`)
	r.expect(t, kind.subject(namespace, name), "created:1")
	kind.undefine(t)
}

func recordsAcrossVersions(t *testing.T, r *rig, namespace string) {
	kind := newWidgets(r.plane)
	kind.define(t)
	r.expectCoverage(t, kind.kind(), record.Covered)
	kind.put(t, namespace, "one", `{"v":"1"}`)
	if first := r.expect(t, kind.subject(namespace, "one"), "created:1")[0]; !strings.HasSuffix(first.APIVersion, "/v2") {
		t.Fatalf("the preferred version is not the one watched: %s", first.APIVersion)
	}
	kind.redefine(t, `[{"op":"replace","path":"/spec/versions/1/served","value":false}]`)
	testenv.Eventually(t, func() error {
		if coverage := r.expectCoverage(t, kind.kind(), record.Covered); coverage.Version != "v1" {
			return fmt.Errorf("still on %s", coverage.Version)
		}
		return nil
	})
	kind.put(t, namespace, "one", `{"v":"2"}`)
	r.expect(t, kind.subject(namespace, "one"), "created:1 updated:2")
	r.undefineWhileWatched(t, kind, namespace)
}

func renewLease(t *testing.T, r *rig, namespace string, holders ...string) {
	leases := r.plane.Client.CoordinationV1().Leases(namespace)
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "leader"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holders[0]}}, metav1.CreateOptions{})
	for _, holder := range holders {
		testenv.Must(t, err)
		lease.Spec.HolderIdentity, lease.Spec.RenewTime = &holder, new(metav1.NowMicro())
		lease, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
	}
	testenv.Must(t, leases.Delete(t.Context(), "leader", metav1.DeleteOptions{}))
}

func recordsNoBareRenewals(t *testing.T, r *rig, namespace string) {
	renewLease(t, r, namespace, "a", "a", "a", "b", "b")
	found := r.expect(t, namespace+".coordination_k8s_io.leases.leader", "created updated deleted")
	if holder := manifest.Text(found[1].Data, "spec", "holderIdentity"); holder != "b" {
		t.Errorf("the update shows the holder %q", holder)
	}
}

func recordsNoSecretValue(t *testing.T, r *rig, namespace string) {
	values := []string{rand.Text(), rand.Text(), rand.Text()}
	for _, value := range values[:2] {
		r.plane.Kubectl(t, fmt.Sprintf(`{"apiVersion":"v1","kind":"List","items":[
			{"apiVersion":"v1","kind":"Secret","metadata":{"name":"login","annotations":{"copied":%[1]q,"decklog.io/replicate-as":"other"}},"stringData":{"password":%[1]q,"user":%[2]q}},
			{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"login"},"data":{"password":%[1]q,"v":"open"}}]}`, value, values[2]),
			"apply", "--validate=false", "-n", namespace, "-f", "-")
	}
	testenv.Must(t, r.plane.Client.CoreV1().Secrets(namespace).Delete(t.Context(), "login", metav1.DeleteOptions{}))
	found := r.expect(t, namespace+".core.secrets.login", "created updated deleted")
	r.expect(t, mapSubject(namespace, "login"), "created:open updated:open")
	digest := func(i int, key string) string { return manifest.Text(found[i].Data, "data", key) }
	if !strings.HasPrefix(digest(0, "user"), "hmac-sha256:") || digest(0, "user") != digest(1, "user") || digest(0, "password") == digest(1, "password") {
		t.Errorf("the digests do not show which key changed:\n%s\n%s", found[0].Data, found[1].Data)
	}
	if manifest.Text(found[0].Data, "metadata", "annotations", "decklog.io/replicate-as") != "other" {
		t.Errorf("a harmless annotation was digested: %s", found[0].Data)
	}

	everything := []byte(r.collector.Stderr())
	for _, rec := range r.records(t, "") {
		everything = fmt.Append(append(everything, rec.Data...), rec.Header())
	}
	testenv.Must(t, filepath.WalkDir(r.nats.StoreDir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // Folders and files that NATS has since removed hold nothing.
		everything = append(everything, content...)
		return nil
	}))
	for _, value := range values {
		if bytes.Contains(everything, []byte(value)) || bytes.Contains(everything, []byte(base64.RawStdEncoding.EncodeToString([]byte(value)))) {
			t.Errorf("the value %s left the API server", value)
		}
	}
}

func recordsOversizedManifest(t *testing.T, r *rig, namespace string) {
	content := make([]byte, 1_000_000)
	rand.Read(content)
	_, err := r.plane.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "large"}, BinaryData: map[string][]byte{"blob": content}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	r.put(t, namespace, "large", "small")
	ref := r.expect(t, mapSubject(namespace, "large"), "created updated:small")[0].ManifestRef
	var whole []byte
	for piece := range ref.Pieces {
		whole = append(whole, r.expect(t, fmt.Sprintf("_blob.%s.%s-%d", namespace, ref.ID, piece), "blob")[0].Data...)
	}
	var stored corev1.ConfigMap
	testenv.Must(t, json.Unmarshal(whole, &stored))
	if sum := sha256.Sum256(whole); hex.EncodeToString(sum[:]) != ref.SHA256 || !bytes.Equal(stored.BinaryData["blob"], content) {
		t.Error("the pieces do not make up the manifest")
	}
}

func recordsAwkwardNames(t *testing.T, r *rig, namespace string) {
	for _, name := range []string{"a.b", "a_b", "a:b", "a..b", "*", ">", "a b", "ü", "a\r\nb", strings.Repeat("n", 5000), strings.Repeat("n", 5001), strings.Repeat("ü", 15000)} {
		_, err := r.plane.Client.RbacV1().Roles(namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		testenv.Must(t, err)
		found := r.expect(t, namespace+".rbac_authorization_k8s_io.roles."+subjects.Escape(name), "created")
		if got := manifest.Text(found[0].Data, "metadata", "name"); got != name {
			t.Errorf("looking for %.20q found %.20q", name, got)
		}
	}
}

func warnsOfUnclearOptIn(t *testing.T, r *rig, _ string) {
	namespace := r.plane.CreateNamespace(t, "unclear", nil, map[string]string{"watch-namespace": "yes"})
	r.collector.AwaitOutput(t, "watch-namespace=yes")
	r.expect(t, namespace, "")
}

func validateCloudEvents(t *testing.T, r *rig) {
	stream, err := r.js.Stream(t.Context(), rigLog.Stream())
	testenv.Must(t, err)
	attributes := spec.WithPrefix("ce-").Version("1.0")
	ids := map[string]bool{}
	for _, rec := range r.records(t, "") {
		msg, err := stream.GetMsg(t.Context(), rec.Sequence)
		testenv.Must(t, err)
		e := event.New(msg.Header.Get("ce-specversion"))
		for name := range msg.Header {
			if value, err := url.PathUnescape(msg.Header.Get(name)); strings.HasPrefix(name, "ce-") && name != "ce-specversion" {
				testenv.Must(t, err)
				testenv.Must(t, attributes.SetAttribute(e.Context, name, value))
			}
		}
		e.DataEncoded = msg.Data
		if err := e.Validate(); err != nil || e.Time().IsZero() || ids[e.ID()] || rec.Type != record.Blob && !json.Valid(msg.Data) {
			t.Fatalf("%s is invalid or repeats an id: %v", rec.Subject, err)
		}
		ids[e.ID()] = true
	}
}
