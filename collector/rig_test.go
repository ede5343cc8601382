package collector_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const rigLog = subjects.Log("default")

// rig is a collector with a NATS server of its own, seen as a plain JetStream consumer sees it.
type rig struct {
	plane      *testenv.ControlPlane
	nats       *testenv.NATS
	js         jetstream.JetStream
	kubeconfig string
	binary     string
	args       []string
	// label opts a namespace in for this rig alone, since tests share a control plane.
	label     map[string]string
	collector *testenv.Process
	listen    string

	mu   sync.Mutex
	seen []record.Record
}

func newRig(t *testing.T, plane *testenv.ControlPlane, args ...string) *rig {
	t.Helper()
	key := keys.Generate()
	keyFile, name := filepath.Join(t.TempDir(), "key"), testenv.UniqueName("rig")
	testenv.Must(t, key.Save(keyFile))
	r := &rig{plane: plane, nats: testenv.NewNATS(t), kubeconfig: plane.Kubeconfig, binary: testenv.Binary(t), label: map[string]string{"rig": name}}
	r.js = r.nats.Connect(t)
	r.args = append([]string{"collector", "--nats-url", r.nats.URL, "--key-file", keyFile, "--sync-feed=false", "--log-level=debug"}, args...)
	if !slices.Contains(args, "--namespaces") {
		r.args = append(r.args, "--namespace-selector", "rig="+name)
	}
	return r
}

func (r *rig) launch(t *testing.T, args ...string) *testenv.Process {
	t.Helper()
	r.listen = testenv.FreeAddress()
	r.collector = testenv.Start(t, r.binary, slices.Concat(r.args, []string{"--kubeconfig", r.kubeconfig, "--listen", r.listen}, args))
	return r.collector
}

func (r *rig) start(t *testing.T, args ...string) *testenv.Process {
	t.Helper()
	r.launch(t, args...).AwaitReady(t, r.listen)
	return r.collector
}

func (r *rig) stop(t *testing.T) {
	t.Helper()
	if status := r.collector.Stop(); status != 0 {
		t.Fatalf("SIGTERM gave exit status %d", status)
	}
}

func (r *rig) namespace(t *testing.T) string {
	t.Helper()
	return r.plane.CreateNamespace(t, "recorded", r.label, nil)
}

// log returns every record in the stream now.
func (r *rig) log(ctx context.Context) ([]record.Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stream, err := r.js.Stream(ctx, rigLog.Stream())
	if err != nil {
		return nil, err
	}
	for sequence := uint64(len(r.seen)) + 1; sequence <= stream.CachedInfo().State.LastSeq; sequence++ {
		msg, err := stream.GetMsg(ctx, sequence)
		if err != nil {
			return nil, err
		}
		decoded, err := record.Decode(msg.Subject, sequence, msg.Header, msg.Data)
		if err != nil {
			return nil, err
		}
		r.seen = append(r.seen, decoded)
	}
	return slices.Clone(r.seen), nil
}

// await polls the records whose subject starts with prefix, after the cluster's name, until check accepts them.
func (r *rig) await(t *testing.T, prefix string, check func([]record.Record) error) (found []record.Record) {
	t.Helper()
	prefix = strings.TrimSuffix(rigLog.All(), ">") + prefix
	testenv.Eventually(t, func() (err error) {
		if found, err = r.log(t.Context()); err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(rec record.Record) bool {
			return !strings.HasPrefix(rec.Subject+".", strings.TrimSuffix(prefix, ".")+".")
		})
		if err := check(found); err != nil {
			return fmt.Errorf("%s: %w", prefix, err)
		}
		return nil
	})
	return found
}

func (r *rig) records(t *testing.T, prefix string) []record.Record {
	t.Helper()
	return r.await(t, prefix, func([]record.Record) error { return nil })
}

// story tells records as "created:1 updated?:2": the type, ? if inferred, and the value of data.v.
func story(records []record.Record) string {
	var parts []string
	for _, rec := range records {
		part := string(rec.Type)
		if rec.Inferred {
			part += "?"
		}
		if value := manifest.Text(rec.Data, "data", "v"); value != "" {
			part += ":" + value
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

// expect waits until the records under prefix tell one of the stories.
func (r *rig) expect(t *testing.T, prefix string, stories ...string) []record.Record {
	t.Helper()
	return r.await(t, prefix, func(found []record.Record) error {
		if got := story(found); !slices.Contains(stories, got) {
			return fmt.Errorf("got %q, want one of %q", got, stories)
		}
		return nil
	})
}

// expectEnding waits until the story under prefix ends in a certain way.
func (r *rig) expectEnding(t *testing.T, prefix, ending string) []record.Record {
	t.Helper()
	return r.await(t, prefix, func(found []record.Record) error {
		if got := story(found); !strings.HasSuffix(got, ending) {
			return fmt.Errorf("got %q, want it to end in %q", got, ending)
		}
		return nil
	})
}

func (r *rig) expectCoverage(t *testing.T, kind string, state record.CoverageState) (coverage record.Coverage) {
	t.Helper()
	r.await(t, "_kind._all."+subjects.Escape(kind), func(found []record.Record) (err error) {
		if len(found) > 0 {
			coverage, err = record.Note[record.Coverage](found[len(found)-1])
		}
		if coverage.State != state {
			return fmt.Errorf("got %+v, want %s", coverage, state)
		}
		return err
	})
	return coverage
}

func mapSubject(namespace, name string) string { return namespace + ".core.configmaps." + name }
func namespaceSubject(name string) string      { return name + ".core.namespaces." + name }

// put creates or replaces a ConfigMap whose data.v is value, and returns its resourceVersion.
func (r *rig) put(t *testing.T, namespace, name, value string) string {
	t.Helper()
	maps := r.plane.Client.CoreV1().ConfigMaps(namespace)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"v": value}}
	stored, err := maps.Update(t.Context(), object, metav1.UpdateOptions{})
	if err != nil {
		stored, err = maps.Create(t.Context(), object, metav1.CreateOptions{})
	}
	testenv.Must(t, err)
	return stored.ResourceVersion
}

func (r *rig) remove(t *testing.T, namespace, name string) {
	t.Helper()
	testenv.Must(t, r.plane.Client.CoreV1().ConfigMaps(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func (r *rig) patchNamespace(t *testing.T, name, metadata string) {
	t.Helper()
	_, err := r.plane.Client.CoreV1().Namespaces().Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata":`+metadata+`}`), metav1.PatchOptions{})
	testenv.Must(t, err)
}

// deleteEmptyNamespace does the namespace controller's part too, which the shared control plane lacks.
func (r *rig) deleteEmptyNamespace(t *testing.T, name string) {
	t.Helper()
	namespaces := r.plane.Client.CoreV1().Namespaces()
	testenv.Must(t, namespaces.Delete(t.Context(), name, metav1.DeleteOptions{}))
	testenv.Eventually(t, func() error {
		terminating, err := namespaces.Get(t.Context(), name, metav1.GetOptions{})
		if err == nil {
			terminating.Spec.Finalizers = nil
			_, err = namespaces.Finalize(t.Context(), terminating, metav1.UpdateOptions{})
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

func parseObject(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	object := new(unstructured.Unstructured)
	testenv.Must(t, json.Unmarshal(fmt.Appendf(nil, format, args...), object))
	return object
}

// widgets is a custom kind in a group of its own, with the versions v1 and v2.
type widgets struct {
	plane *testenv.ControlPlane
	group string
}

func newWidgets(plane *testenv.ControlPlane) widgets {
	return widgets{plane, testenv.UniqueName("g") + ".example.com"}
}

func (w widgets) kind() string { return "widgets." + w.group }

func (w widgets) subject(namespace, name string) string {
	return namespace + "." + subjects.Escape(w.group) + ".widgets." + name
}

func (w widgets) definitions() dynamic.ResourceInterface {
	return w.plane.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

func (w widgets) define(t *testing.T) {
	t.Helper()
	const version = `{"name":%q,"served":true,"storage":%t,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}`
	_, err := w.definitions().Create(t.Context(), parseObject(t, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":%q},
		"spec":{"group":%q,"scope":"Namespaced","names":{"kind":"Widget","plural":"widgets"},"versions":[`+version+`,`+version+`]}}`,
		w.kind(), w.group, "v1", true, "v2", false), metav1.CreateOptions{})
	testenv.Must(t, err)
}

func (w widgets) redefine(t *testing.T, jsonPatch string) {
	t.Helper()
	_, err := w.definitions().Patch(t.Context(), w.kind(), types.JSONPatchType, []byte(jsonPatch), metav1.PatchOptions{})
	testenv.Must(t, err)
}

func (w widgets) undefine(t *testing.T) {
	t.Helper()
	testenv.Must(t, w.definitions().Delete(t.Context(), w.kind(), metav1.DeleteOptions{}))
	testenv.Eventually(t, func() error {
		if _, err := w.definitions().Get(t.Context(), w.kind(), metav1.GetOptions{}); err == nil {
			return fmt.Errorf("%s is still defined", w.kind())
		}
		return nil
	})
}

// put applies a Widget whose data is given as JSON, as soon as the kind is served.
func (w widgets) put(t *testing.T, namespace, name, data string) {
	t.Helper()
	object := parseObject(t, `{"apiVersion":"%s/v1","kind":"Widget","metadata":{"name":%q},"data":%s}`, w.group, name, data)
	testenv.Eventually(t, func() error {
		_, err := w.plane.Dynamic.Resource(schema.GroupVersionResource{Group: w.group, Version: "v1", Resource: "widgets"}).
			Namespace(namespace).Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test"})
		return err
	})
}
