package collector_test

import (
	"bytes"
	"flag"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

var fullVolume = flag.Bool("full-volume", false, "run TestMemoryStaysFlat at ten times the size")

// Each part passes more bytes through the collector than it may hold.
func TestMemoryStaysFlat(t *testing.T) {
	t.Parallel()
	secrets, writes := 200, 1000
	if *fullVolume {
		secrets, writes = 2000, 10000
	}
	r := newRig(t, testenv.NewControlPlane(t, testenv.Options{}), "--include", "secrets,configmaps", "--sync-feed")
	r.binary = testenv.PlainBinary(t)
	namespaces := []string{r.namespace(t), r.plane.CreateNamespace(t, "unrecorded", nil, nil)}
	repeat := func(from, to int, write func(i int) error) {
		t.Helper()
		var group errgroup.Group
		group.SetLimit(4)
		for i := from; i < to; i++ {
			group.Go(func() error { return write(i) })
		}
		testenv.Must(t, group.Wait())
	}
	expectObjects := func(resource string, want int) {
		t.Helper()
		filter := rigLog.Filter(subjects.Object{Kind: subjects.Kind{Resource: resource}})
		testenv.Eventually(t, func() error {
			stream, err := r.js.Stream(t.Context(), rigLog.Stream())
			if err != nil {
				return err
			}
			info, err := stream.Info(t.Context(), jetstream.WithSubjectFilter(filter))
			if err != nil {
				return err
			}
			var records uint64
			for _, count := range info.State.Subjects {
				records += count
			}
			if len(info.State.Subjects) != want || records != uint64(want) {
				return fmt.Errorf("%d records of %d %s, want %d", records, len(info.State.Subjects), resource, want)
			}
			return nil
		})
		peak, err := r.collector.PeakPrivateMemory()
		if t.Logf("after %d %s the peak is %d MiB", want, resource, peak>>20); err != nil || peak > 40<<20 {
			t.Errorf("the collector has held %d MiB: %v", peak>>20, err)
		}
	}

	value := bytes.Repeat([]byte("s"), 500_000)
	createSecret := func(i int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", i)}, Data: map[string][]byte{"v": value}}
		_, err := r.plane.Client.CoreV1().Secrets(namespaces[i%2]).Create(t.Context(), secret, metav1.CreateOptions{})
		return err
	}
	repeat(0, secrets/2, createSecret)
	r.start(t)
	repeat(secrets/2, secrets, createSecret)
	expectObjects("secrets", secrets/2)

	r.nats.Stop()
	repeat(0, writes, func(i int) error {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("waiting-", i)}, Data: map[string]string{"v": string(value[:70_000_000/writes])}}
		_, err := r.plane.Client.CoreV1().ConfigMaps(namespaces[0]).Create(t.Context(), object, metav1.CreateOptions{})
		return err
	})
	r.nats.Start(t)
	expectObjects("configmaps", writes)
}
