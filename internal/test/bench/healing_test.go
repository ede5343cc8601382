package bench

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// definitions returns CRDs for kubectl, ten to a group.
func definitions(count int) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",
			"metadata":{"name":"k%[1]ds.g%[2]d.example.com"},
			"spec":{"group":"g%[2]d.example.com","scope":"Namespaced","names":{"kind":"K%[1]d","plural":"k%[1]ds"},
			"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`, i, i/10)
	}
	return all.String()
}

// awaitVouched waits until the log says of the present moment either that it is complete, or what it lacks.
func (s stage) awaitVouched(b *testing.B, namespace string) {
	reader := history.Log{Source: history.Stream{JetStream: s.js, Cluster: string(log)}}
	now := history.Moment{Time: time.Now()}
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		warnings, err := reader.Check(b.Context(), history.Query{Namespace: namespace, Since: now, Until: now})
		testenv.Must(b, err)
		waiting := ""
		for _, warning := range warnings {
			if warning.Cause != history.Gap && warning.Cause != history.Delay {
				waiting = warning.Text
			}
		}
		if waiting == "" {
			return
		}
		if time.Since(began) > 5*time.Minute {
			b.Fatal(waiting)
		}
	}
}

// gaps counts those in which anything may be missing, and those in which only short-lived objects may.
func (s stage) gaps(b *testing.B) (whole, shortLived float64) {
	reader := history.Log{Source: history.Stream{JetStream: s.js, Cluster: string(log)}}
	for r, err := range reader.Records(b.Context(), history.Scan{Filter: log.Section("_gap")}) {
		testenv.Must(b, err)
		gap, err := record.Note[record.Interval](r)
		testenv.Must(b, err)
		if r.Type == record.Gap && gap.ShortLivedOnly {
			shortLived++
		} else if r.Type == record.Gap {
			b.Log(gap.Kind, gap.Reason)
			whole++
		}
	}
	return whole, shortLived
}

// BenchmarkHealing restarts the API server under a collector of 100 kinds.
func BenchmarkHealing(b *testing.B) {
	plane := testenv.NewControlPlane(b, testenv.Options{})
	plane.Kubectl(b, definitions(70), "create", "--validate=false", "-f", "-")
	namespace := populate(b, plane, 100)
	for _, perSecond := range []int{0, 50} {
		b.Run(fmt.Sprint("writes=", perSecond), func(b *testing.B) {
			s := newStage(b)
			_, listen := s.startCollector(b, plane.Kubeconfig)
			s.awaitVouched(b, namespace)
			writing, stop := context.WithCancel(b.Context())
			var writer sync.WaitGroup
			defer writer.Wait()
			defer stop()
			if perSecond > 0 {
				writer.Go(func() { writeUnrecorded(writing, plane, perSecond) })
			}
			// A watch's position is renewed once a minute, so this is its mean age.
			time.Sleep(30 * time.Second)
			plane.Kubectl(b, "", "-n", namespace, "annotate", "deployment", appName(0), fmt.Sprint("round-", perSecond, "=x"))
			plane.KillAPIServers()
			testenv.Must(b, plane.StartAPIServer(b.Context()))
			began := time.Now()
			s.awaitVouched(b, namespace)
			took := time.Since(began)
			whole, shortLived := s.gaps(b)
			report(b, map[string]float64{
				"kinds": metric(b, listen, "decklog_collector_watches"), "requests": metric(b, listen, "decklog_collector_heal_requests_total"),
				"healed-s": took.Seconds(), "gaps": whole, "short-lived-gaps": shortLived,
			})
		})
	}
}

// writeUnrecorded creates Events until ctx ends. Those that fall into the restart are refused.
func writeUnrecorded(ctx context.Context, plane *testenv.ControlPlane, perSecond int) {
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "busy-"}, InvolvedObject: corev1.ObjectReference{Namespace: "default"}}
	for tick := time.Tick(time.Second / time.Duration(perSecond)); ctx.Err() == nil; <-tick {
		_, _ = plane.Client.CoreV1().Events("default").Create(ctx, event, metav1.CreateOptions{})
	}
}

// BenchmarkKindsComeAndGo adds 400 CRDs under a running collector, and deletes 100 of them.
func BenchmarkKindsComeAndGo(b *testing.B) {
	plane, s := testenv.NewControlPlane(b, testenv.Options{}), newStage(b)
	namespace := populate(b, plane, 1)
	_, listen := s.startCollector(b, plane.Kubeconfig)
	awaitWatches := func(want float64) {
		testenv.Eventually(b, func() error {
			if got := metric(b, listen, `decklog_collector_kinds{state="covered"}`); got != want {
				return fmt.Errorf("%v kinds are covered, want %v", got, want)
			}
			return nil
		})
	}
	before := metric(b, listen, `decklog_collector_kinds{state="covered"}`)
	plane.Kubectl(b, definitions(400), "create", "--validate=false", "-f", "-")
	awaitWatches(before + 400)
	plane.Kubectl(b, definitions(100), "delete", "--wait=false", "-f", "-")
	awaitWatches(before + 300)
	s.awaitVouched(b, namespace)
	whole, shortLived := s.gaps(b)
	report(b, map[string]float64{"gaps": whole + shortLived, "requests": metric(b, listen, "decklog_collector_heal_requests_total")})
}
