package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/decklog/decklog/subjects"
)

// kinds are several, so that a fault in any collector is likely to meet some of the writes.
var kinds = []subjects.Kind{{Resource: "configmaps"}, {Resource: "secrets"}, {Resource: "serviceaccounts"}, {Resource: "limitranges"}}

// secretPrefix starts every Secret value. Its length is a multiple of three, so it has one form in base64.
const secretPrefix = "soak-secret-"

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// change makes one random change to an object that only this writer touches.
// A change that fails may have happened all the same, and is owed nothing.
func (s *system) change(rng *rand.Rand, writer int) (write, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	w := write{
		object: subjects.Object{
			Namespace: s.recorded[rng.IntN(len(s.recorded))], Kind: kinds[rng.IntN(len(kinds))],
			Name: fmt.Sprintf("w%d-%d", writer, rng.IntN(2)),
		},
		mark: fmt.Sprintf("%016x", rng.Uint64()),
	}
	client, remove := s.objects(w.object.Kind, w.object.Namespace), rng.IntN(6) == 0
	object, err := client.Get(ctx, w.object.Name, metav1.GetOptions{})
	exists := err == nil
	if !exists {
		object = new(unstructured.Unstructured)
		object.SetName(w.object.Name)
	}
	object.SetLabels(map[string]string{"mark": w.mark})
	if w.object.Kind.Resource == "secrets" {
		object.Object["stringData"] = map[string]any{"v": secretPrefix + w.mark}
	}
	w.began = time.Now()
	switch {
	case !exists:
		object, err = client.Create(ctx, object, metav1.CreateOptions{})
	case remove:
		err = client.Delete(ctx, w.object.Name, *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
		object.SetResourceVersion("")
	default:
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return w, false
	}
	w.uid, w.version, w.ended = string(object.GetUID()), object.GetResourceVersion(), time.Now()
	return w, true
}

func (s *system) objects(kind subjects.Kind, namespace string) dynamic.ResourceInterface {
	return s.plane.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource(kind.Resource)).Namespace(namespace)
}

const sources = 3

func sourceName(i int) string { return fmt.Sprint("shared-", i) }

func (s *system) source(i int, value uint64) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: sourceName(i), Annotations: map[string]string{"decklog.io/replicate-to": "target-*"}},
		Data:       map[string][]byte{"v": fmt.Append(nil, secretPrefix, value)},
	}
}

// disturbSecrets changes a source, or deletes or edits a copy. Whether it succeeds does not matter.
func (s *system) disturbSecrets(ctx context.Context, rng *rand.Rand) {
	i, copies := rng.IntN(sources), s.plane.Client.CoreV1().Secrets(s.targets[rng.IntN(len(s.targets))])
	switch rng.IntN(4) {
	case 0:
		_ = copies.Delete(ctx, sourceName(i), metav1.DeleteOptions{})
	case 1:
		if replica, err := copies.Get(ctx, sourceName(i), metav1.GetOptions{}); err == nil {
			replica.Data["v"] = []byte("edited")
			_, _ = copies.Update(ctx, replica, metav1.UpdateOptions{})
		}
	default:
		_, _ = s.plane.Client.CoreV1().Secrets(s.recorded[0]).Update(ctx, s.source(i, rng.Uint64()), metav1.UpdateOptions{})
	}
}
