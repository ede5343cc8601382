package replicator_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/internal/test/testenv"
)

// atEachSize runs a benchmark for 1,000 and for 10,000 namespaces, each on a control plane of its own.
func atEachSize(b *testing.B, run func(b *testing.B, s *stack, fanOut int)) {
	for _, fanOut := range []int{1000, 10_000} {
		b.Run(fmt.Sprintf("%d-copies", fanOut), func(b *testing.B) {
			plane := testenv.NewControlPlane(b, testenv.Options{Controllers: testenv.Housekeeping()})
			run(b, &stack{cluster: cluster{plane}, nats: testenv.NewNATS(b)}, fanOut)
		})
	}
}

// createAll creates count Secrets, as many at a time as the replicator writes of a small source.
func (c cluster) createAll(b *testing.B, count int, secret func(int) *corev1.Secret) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range count {
		group.Go(func() error {
			object := secret(i)
			_, err := c.secrets(object.Namespace).Create(b.Context(), object, metav1.CreateOptions{})
			return err
		})
	}
	testenv.Must(b, group.Wait())
}

// timeCreations returns how long it takes from the start of act until count Secrets of a name have been created.
func (c cluster) timeCreations(b *testing.B, name string, count int, act func()) time.Duration {
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name, TimeoutSeconds: new(int64(600))}
	now, err := c.secrets("default").List(b.Context(), options)
	testenv.Must(b, err)
	options.ResourceVersion = now.ResourceVersion
	changes, err := c.secrets("").Watch(b.Context(), options)
	testenv.Must(b, err)
	start, took := time.Now(), make(chan time.Duration, 1)
	go func() {
		defer close(took)
		// The API server ends a watch that falls behind. client-go's RetryWatcher would pause before it resumed.
		for ; err == nil && time.Since(start) < 10*time.Minute; changes, err = c.secrets("").Watch(b.Context(), options) {
			for event := range changes.ResultChan() {
				secret, ok := event.Object.(*corev1.Secret)
				if !ok {
					return
				}
				if options.ResourceVersion = secret.ResourceVersion; event.Type == watch.Added {
					count--
				}
				if count == 0 {
					took <- time.Since(start)
					changes.Stop()
					return
				}
			}
		}
	}()
	act()
	duration, ok := <-took
	if !ok {
		b.Fatalf("%d Secrets named %s never came", count, name)
	}
	return duration
}

func median(durations []time.Duration) time.Duration {
	slices.Sort(durations)
	return durations[len(durations)/2]
}

func total(durations []time.Duration) (sum time.Duration) {
	for _, duration := range durations {
		sum += duration
	}
	return sum
}

// BenchmarkFanOut compares copies with as many direct writes, and then times single repairs among them.
func BenchmarkFanOut(b *testing.B) {
	atEachSize(b, func(b *testing.B, s *stack, fanOut int) {
		benchmarkFanOut(b, s, fanOut, strings.Repeat("x", 2048), nil)
	})
}

// BenchmarkKubedFanOut is the harder case: the smaller the value, the more the work around each write counts.
func BenchmarkKubedFanOut(b *testing.B) {
	atEachSize(b, func(b *testing.B, s *stack, fanOut int) {
		benchmarkFanOut(b, s, fanOut, "small", pairs{kubedSync: "fan-out"})
	})
}

// imitation returns a Secret with as much data and metadata as a copy, in which decklog takes no interest.
func imitation(copied *corev1.Secret, namespace, name string) *corev1.Secret {
	rename := func(all pairs) pairs {
		renamed := pairs{}
		for key, value := range all {
			renamed["x"+key[1:]] = value
		}
		return renamed
	}
	secret := newSecret(namespace, name, string(copied.Data["value"]), rename(copied.Annotations))
	secret.Labels = rename(copied.Labels)
	return secret
}

// benchmarkFanOut takes the source's annotations, or nil for a glob.
func benchmarkFanOut(b *testing.B, s *stack, fanOut int, value string, annotations pairs) {
	home := s.namespace(b)
	glob, targets := s.labelledNamespaces(b, fanOut, pairs{"fan-out": "yes"})
	if annotations == nil {
		annotations = pairs{replicateTo: glob}
	}
	s.startCollector(b)
	s.startReplicator(b)
	replicate := func(name string) time.Duration {
		defer s.awaitIdle(b)
		return s.timeCreations(b, name, fanOut+1, func() { s.createSecret(b, home, name, value, annotations) })
	}

	var direct, copied []time.Duration
	var name string
	// One round is at the mercy of the machine's load.
	for range max(1, 11_000/fanOut) {
		name = testenv.UniqueName("copied")
		copied = append(copied, replicate(name))
		model, directName := s.awaitValue(b, targets[0], name, value), testenv.UniqueName("direct")
		direct = append(direct, s.timeCreations(b, directName, fanOut, func() {
			s.createAll(b, fanOut, func(i int) *corev1.Secret { return imitation(model, targets[i], directName) })
		}))
		// Watchers are still taking in the direct writes, which must not count against the next copies.
		time.Sleep(200 * time.Millisecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(direct).Seconds(), "direct-s")
	// A garbage collection in the API server adds half to the round that it falls into, so medians jump about and totals do not.
	b.ReportMetric(total(copied).Seconds()/total(direct).Seconds(), "x-direct")
	b.ReportMetric(median(copied).Seconds()/median(direct).Seconds(), "median-x-direct")

	var restored, served []time.Duration
	for i := range 21 {
		restored = append(restored, s.timeCreations(b, name, 1, func() { s.deleteSecret(b, targets[i], name) }))
		s.awaitIdle(b)
		served = append(served, s.timeCreations(b, name, 1, func() { s.CreateNamespace(b, targets[i], pairs{"fan-out": "late"}, nil) }))
		s.awaitIdle(b)
	}
	for unit, durations := range map[string][]time.Duration{"restore": restored, "new-namespace": served} {
		b.ReportMetric(median(durations).Seconds()*1000, unit+"-median-ms")
		b.ReportMetric(slices.Max(durations).Seconds()*1000, unit+"-max-ms")
	}

	// The proxy that counts requests would have slowed the runs above.
	log := s.logRequests(b)
	s.replicators[0].Stop()
	s.startReplicator(b)
	fanOut += len(served)
	replicate(testenv.UniqueName("counted"))
	b.ReportMetric(float64(len(log.take("")))/float64(fanOut), "requests/copy")
}

// BenchmarkMemory measures the replicator while it makes copies among five times as many unrelated Secrets of 20 KB.
func BenchmarkMemory(b *testing.B) { atEachSize(b, benchmarkMemory) }

func benchmarkMemory(b *testing.B, s *stack, fanOut int) {
	home, unrelated := s.namespace(b), make([]byte, 20_000)
	rand.Read(unrelated)
	glob, targets := s.namespaces(b, fanOut)
	s.createAll(b, 5*fanOut, func(i int) *corev1.Secret {
		return newSecret(targets[i%fanOut], fmt.Sprint("unrelated-", i), string(unrelated), nil)
	})
	s.startCollector(b)
	process := s.startReplicator(b)
	peak := func() float64 {
		s.awaitIdle(b)
		bytes, err := process.PeakMemory()
		testenv.Must(b, err)
		return float64(bytes) / (1 << 20)
	}
	idle, first := peak(), 0.0
	for b.Loop() {
		name := testenv.UniqueName("copied")
		s.timeCreations(b, name, fanOut+1, func() { s.createSecret(b, home, name, strings.Repeat("x", 2048), pairs{replicateTo: glob}) })
		first = cmp.Or(first, peak())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(idle, "idle-MiB")
	b.ReportMetric(first, "first-round-MiB")
	b.ReportMetric(peak(), "all-rounds-MiB")
	private, err := process.PeakPrivateMemory()
	testenv.Must(b, err)
	b.ReportMetric(float64(private)/(1<<20), "private-MiB")
}
