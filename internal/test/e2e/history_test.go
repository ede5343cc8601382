package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// historyModel maps each ConfigMap's name to what the API server last answered for it.
type historyModel map[string]string

func (m historyModel) set(c *corev1.ConfigMap) {
	m[c.Name] = fmt.Sprint(c.UID, c.ResourceVersion, c.Labels, c.Data)
}

func (m historyModel) wantEqual(t *testing.T, at history.Moment, items []corev1.ConfigMap) {
	t.Helper()
	got := historyModel{}
	for i := range items {
		got.set(&items[i])
	}
	if len(items) != len(m) || !maps.Equal(got, m) {
		maps.DeleteFunc(got, func(name, value string) bool { return m[name] == value })
		t.Errorf("at %s: got %d objects, want %d; these differ: %.1000s", at, len(items), len(m), fmt.Sprint(got))
	}
}

// historyRig is one collector for the reading tests.
type historyRig struct {
	plane *testenv.ControlPlane
	nats  *testenv.NATS
	log   *history.Log
}

func (h *historyRig) decklog(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	return testenv.Decklog(t, append(args, "--nats-url", h.nats.URL)...)
}

func TestHistory(t *testing.T) {
	t.Parallel()
	h := &historyRig{plane: testenv.Shared(t), nats: testenv.NewNATS(t)}
	label := testenv.UniqueName("history")
	modelled := h.plane.CreateNamespace(t, "model", map[string]string{label: "yes"}, nil)
	shop := h.plane.CreateNamespace(t, "shop", map[string]string{label: "yes"}, nil)
	model := h.seed(t, modelled)

	address := testenv.FreeAddress()
	collector := testenv.StartDecklog(t, "collector", "--kubeconfig", h.plane.Kubeconfig, "--nats-url", h.nats.URL, "--listen", address,
		"--namespace-selector", label, "--include", "configmaps,services,secrets,bindings", "--sync-feed=false")
	collector.AwaitReady(t, address)
	var err error
	h.log, err = history.Open(t.Context(), h.nats.Connect(t), "default")
	testenv.Must(t, err)

	t.Run("state equals a model at every moment", func(t *testing.T) { h.checkModel(t, modelled, model) })
	t.Run("a deleted object can be applied again", func(t *testing.T) { h.checkRestore(t, shop) })
	t.Run("warnings", func(t *testing.T) {
		if got := h.decklog(t, "get", "cm", "-n", shop, "--strict"); got.Status != 0 {
			t.Errorf("a covered kind: %+v", got)
		}
		// Kinds that hold no state take nothing from an answer.
		got := h.decklog(t, "get", "-n", shop, "--strict")
		if got.Status != 1 || !strings.Contains(got.Stderr, "not named by --include") || strings.Contains(got.Stderr, "listed and watched") || strings.Contains(got.Stderr, "--events") {
			t.Errorf("all kinds: %+v", got)
		}
		collector.Stop()
		if got := h.decklog(t, "get", "cm", "-n", shop, "--strict"); got.Status != 1 || !strings.Contains(got.Stderr, "silent since") {
			t.Errorf("with the collector stopped: %+v", got)
		}
	})
}

// seed makes more objects than JetStream's multi_last read can return.
func (h *historyRig) seed(t *testing.T, namespace string) historyModel {
	client := h.plane.Client.CoreV1().ConfigMaps(namespace)
	var group errgroup.Group
	group.SetLimit(16)
	created := make([]*corev1.ConfigMap, 1050)
	for i := range created {
		group.Go(func() (err error) {
			created[i], err = client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i)}}, metav1.CreateOptions{})
			return err
		})
	}
	testenv.Must(t, group.Wait())
	model := historyModel{}
	for _, c := range created {
		model.set(c)
	}
	return model
}

func (h *historyRig) checkModel(t *testing.T, namespace string, model historyModel) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	client := h.plane.Client.CoreV1().ConfigMaps(namespace)
	query := history.Query{Namespace: namespace, Kinds: []subjects.Kind{{Resource: "configmaps"}}}
	info, err := h.log.Source.Info(ctx)
	testenv.Must(t, err)
	changes := query
	changes.Since.Sequence = info.Last + 1
	next, stop := iter.Pull2(h.log.Follow(ctx, changes))
	defer stop()

	moments, models := []history.Moment{{Sequence: info.Last}}, []historyModel{maps.Clone(model)}
	random := rand.New(rand.NewPCG(4, 4))
	for step := range 40 {
		// Few names change often, and are deleted and created again; some have never existed.
		name := fmt.Sprint("c", 1040+random.IntN(14))
		var changed *corev1.ConfigMap
		switch _, live := model[name]; {
		case !live:
			changed, err = client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		case random.IntN(3) == 0:
			err = client.Delete(ctx, name, metav1.DeleteOptions{})
			delete(model, name)
		default:
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"step":"%d"}},"data":{"k%d":"%d"}}`, step, random.IntN(3), random.Int())
			changed, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		testenv.Must(t, err)
		if changed != nil {
			model.set(changed)
		}
		entry, err, _ := next()
		testenv.Must(t, err)
		at := history.Moment{Sequence: entry.Sequence}
		if step%2 == 0 {
			at = history.Moment{Time: time.Now()}
		}
		moments, models = append(moments, at), append(models, maps.Clone(model))
	}

	for i, at := range moments {
		var list corev1.ConfigMapList
		if i%13 == 0 {
			got := h.decklog(t, "get", "cm", "-n", namespace, "--at", at.String(), "-o", "json", "--strict")
			if err := json.Unmarshal([]byte(got.Stdout), &list); err != nil || got.Status != 0 {
				t.Fatalf("at %s: %v: %s", at, err, got.Stderr)
			}
		} else {
			entries, err := h.log.State(t.Context(), query, at)
			testenv.Must(t, err)
			list.Items = make([]corev1.ConfigMap, len(entries))
			for j := range entries {
				testenv.Must(t, json.Unmarshal(entries[j].Data, &list.Items[j]))
			}
		}
		models[i].wantEqual(t, at, list.Items)
	}
}

func (h *historyRig) checkRestore(t *testing.T, namespace string) {
	h.plane.Kubectl(t, `{"apiVersion":"v1","kind":"List","items":[
		{"apiVersion":"v1","kind":"Service","metadata":{"name":"web"},"spec":{"ports":[{"port":80}]}},
		{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"web"},"data":{"on":"no","text":"a\n b\n"}},
		{"apiVersion":"v1","kind":"Secret","metadata":{"name":"web"},"stringData":{"password":"hunter2"}}]}`, "-n", namespace, "apply", "-f", "-")
	h.plane.Kubectl(t, "", "-n", namespace, "delete", "svc,cm,secret", "web")
	testenv.Eventually(t, func() error {
		deleted, err := history.Collect(h.log.Replay(t.Context(), history.Query{Namespace: namespace, Types: []record.Type{record.Deleted}}))
		if err == nil && len(deleted) != 3 {
			err = fmt.Errorf("%d deletes are recorded", len(deleted))
		}
		return err
	})
	got := h.decklog(t, "get", "svc,cm,secret/web", "-n", namespace, "--last", "--clean")
	if got.Status != 1 || !strings.Contains(got.Stderr, "secret/web: it is redacted") {
		t.Errorf("the Secret must be refused: %+v", got)
	}
	if applied := strings.Fields(h.plane.Kubectl(t, got.Stdout, "create", "-o", "name", "-f", "-")); !slices.Equal(applied, []string{"configmap/web", "service/web"}) {
		t.Errorf("created %v", applied)
	}
	restored, err := h.plane.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "web", metav1.GetOptions{})
	testenv.Must(t, err)
	if !maps.Equal(restored.Data, map[string]string{"on": "no", "text": "a\n b\n"}) {
		t.Errorf("restored %v", restored.Data)
	}
}
