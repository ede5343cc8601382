package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/subjects"
)

var configMaps = subjects.Kind{Resource: "configmaps"}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// changeConfigMap makes one random change to an object that only this writer
// touches. A change that fails may have happened all the same, and is owed nothing.
func (s *system) changeConfigMap(rng *rand.Rand, writer int) (write, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	w := write{object: subjects.Object{Namespace: s.recorded[rng.IntN(len(s.recorded))], Kind: configMaps, Name: fmt.Sprintf("w%d-%d", writer, rng.IntN(4))}}
	client := s.plane.Client.CoreV1().ConfigMaps(w.object.Namespace)
	data, remove := map[string]string{"v": fmt.Sprint(rng.Uint64())}, rng.IntN(6) == 0
	object, err := client.Get(ctx, w.object.Name, metav1.GetOptions{})
	w.began = time.Now()
	switch {
	case err != nil:
		object, err = client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.object.Name}, Data: data}, metav1.CreateOptions{})
	case remove:
		err = client.Delete(ctx, object.Name, *metav1.NewPreconditionDeleteOptions(string(object.UID)))
		object.ResourceVersion = ""
	default:
		object.Data = data
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return w, false
	}
	w.uid, w.version, w.ended = string(object.UID), object.ResourceVersion, time.Now()
	return w, true
}

const sources = 3

func sourceName(i int) string { return fmt.Sprint("shared-", i) }

func (s *system) source(i int, value uint64) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: sourceName(i), Annotations: map[string]string{"decklog.io/replicate-to": "target-*"}},
		Data:       map[string][]byte{"v": fmt.Append(nil, value)},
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

func (s *system) copiesEqualSources(ctx context.Context) error {
	for i := range sources {
		source, err := s.plane.Client.CoreV1().Secrets(s.recorded[0]).Get(ctx, sourceName(i), metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, target := range s.targets {
			replica, err := s.plane.Client.CoreV1().Secrets(target).Get(ctx, source.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if string(replica.Data["v"]) != string(source.Data["v"]) {
				return fmt.Errorf("%s/%s differs from its source", target, source.Name)
			}
		}
	}
	return nil
}
