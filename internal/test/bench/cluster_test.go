package bench

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

func BenchmarkFirstStart(b *testing.B) {
	plane, s := testenv.NewControlPlane(b, testenv.Options{}), newStage(b)
	populate(b, plane, 10_000)

	baseline := startRival(b, "baseline", plane.Kubeconfig, s.nats.URL)
	baselineTime, baselineMiB := processorTime(b, baseline), peakMiB(b, baseline)
	baseline.Kill()

	collector, _ := s.startCollector(b, plane.Kubeconfig)
	awaitSealed(b, s.js)
	spent, collectorMiB := processorTime(b, collector), peakMiB(b, collector)
	collector.Kill()

	listen := testenv.FreeAddress()
	withNATS := testenv.Start(b, testenv.PlainBinary(b), []string{"run", "--kubeconfig", plane.Kubeconfig, "--nats-port=0", "--ui-listen", testenv.FreeAddress(), "--listen", listen}, testenv.Home(b)...)
	withNATS.AwaitReady(b, listen)
	awaitSealed(b, testenv.Connect(b, regexp.MustCompile(`nats://[\d.:]+`).FindString(withNATS.Stderr())))
	report(b, map[string]float64{
		"cpu-s": spent.Seconds(), "baseline-cpu-s": baselineTime.Seconds(), "cpu/baseline": float64(spent) / float64(baselineTime),
		"peak-MiB": collectorMiB, "baseline-MiB": baselineMiB, "run-MiB": peakMiB(b, withNATS),
	})
}

// BenchmarkChanges gives decklog, the baseline and the reader the same writes at the same time.
func BenchmarkChanges(b *testing.B) {
	const objects, changes, rate = 500, 6000, 300
	plane, s := testenv.NewControlPlane(b, testenv.Options{}), newStage(b)
	namespace := populate(b, plane, objects)
	collector, _ := s.startCollector(b, plane.Kubeconfig)
	processes := []*testenv.Process{collector, startRival(b, "reader", plane.Kubeconfig, ""), startRival(b, "baseline", plane.Kubeconfig, s.nats.URL)}

	revision := 0
	measure := func(settle func()) (microseconds []float64, reached float64) {
		var before []time.Duration
		for _, process := range processes {
			before = append(before, processorTime(b, process))
		}
		began := time.Now()
		repeat(b, changes, func(i int) error {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / rate)))
			_, err := plane.Client.AppsV1().Deployments(namespace).Update(b.Context(), deployment(appName(i%objects), revision+i+1), metav1.UpdateOptions{})
			return err
		})
		revision, reached = revision+changes, changes/time.Since(began).Seconds()
		settle()
		for i, process := range processes {
			microseconds = append(microseconds, float64((processorTime(b, process)-before[i]).Microseconds())/changes)
		}
		return microseconds, reached
	}
	recorded, reached := measure(func() { awaitSealed(b, s.js) })
	disk := s.diskPerRecord(b)

	processes[2].Kill()
	processes = processes[:2]
	plane.Kubectl(b, "", "annotate", "namespace", namespace, "watch-namespace-")
	collector.AwaitOutput(b, `"recording":"off"`)
	unrecorded, _ := measure(func() {})
	report(b, map[string]float64{
		"writes/s": reached, "cpu-µs": recorded[0], "reader-µs": recorded[1], "baseline-µs": recorded[2], "cpu/baseline": recorded[0] / recorded[2],
		"unrecorded-µs": unrecorded[0], "unrecorded/reader": unrecorded[0] / unrecorded[1], "disk-B/change": disk,
	})
}

// BenchmarkLatency times each write from its start to its answer, and to a JetStream subscriber.
func BenchmarkLatency(b *testing.B) {
	plane, s := testenv.NewControlPlane(b, testenv.Options{}), newStage(b)
	namespace := populate(b, plane, 1)
	s.startCollector(b, plane.Kubeconfig)
	consumer, err := s.js.OrderedConsumer(b.Context(), log.Stream(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{log.Namespace(namespace)}, DeliverPolicy: jetstream.DeliverNewPolicy})
	testenv.Must(b, err)
	arrivals := make(chan time.Time, 1)
	subscription, err := consumer.Consume(func(jetstream.Msg) { arrivals <- time.Now() })
	testenv.Must(b, err)
	defer subscription.Stop()

	var written, delivered []time.Duration
	for i := range 1000 {
		object, began := deployment(appName(0), i+1), time.Now()
		_, err := plane.Client.AppsV1().Deployments(namespace).Update(b.Context(), object, metav1.UpdateOptions{})
		testenv.Must(b, err)
		written = append(written, time.Since(began))
		delivered = append(delivered, (<-arrivals).Sub(began))
		time.Sleep(2 * time.Millisecond)
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
	}
	report(b, map[string]float64{"write-ms": median(written), "subscriber-ms": median(delivered), "subscriber/write": median(delivered) / median(written)})
}

// BenchmarkManyNamespacesAndKinds starts a collector on 1,000 opted-in namespaces and 300 CRDs.
func BenchmarkManyNamespacesAndKinds(b *testing.B) {
	plane, s := testenv.NewControlPlane(b, testenv.Options{}), newStage(b)
	plane.Kubectl(b, definitions(300), "create", "--validate=false", "-f", "-")
	repeat(b, 1000, func(i int) error {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i), Labels: map[string]string{"watch-namespace": "true"}}}
		if _, err := plane.Client.CoreV1().Namespaces().Create(b.Context(), namespace, metav1.CreateOptions{}); err != nil {
			return err
		}
		_, err := plane.Client.AppsV1().Deployments(namespace.Name).Create(b.Context(), deployment(appName(0), 0), metav1.CreateOptions{})
		return err
	})

	began := time.Now()
	collector, listen := s.startCollector(b, plane.Kubeconfig)
	testenv.Eventually(b, func() error {
		if failing, snapshots := metric(b, listen, `decklog_collector_kinds{state="failing"}`), metric(b, listen, `decklog_collector_records_total{type="snapshot"}`); failing > 0 || snapshots < 1000 {
			return fmt.Errorf("%v kinds fail, and there are %v snapshots", failing, snapshots)
		}
		return nil
	})
	report(b, map[string]float64{
		"covered-s": time.Since(began).Seconds(), "watches": metric(b, listen, "decklog_collector_watches"),
		"gaps": metric(b, listen, "decklog_collector_gaps_total"), "peak-MiB": peakMiB(b, collector),
	})
}

// BenchmarkIdle extrapolates five minutes in which only a Lease is renewed, five
// times a second. It adds the hourly cursor of each idle kind, which they do not show.
func BenchmarkIdle(b *testing.B) {
	const window = 5*time.Minute + 15*time.Second
	plane, s := testenv.NewControlPlane(b, testenv.Options{}), newStage(b)
	leases := plane.Client.CoordinationV1().Leases(populate(b, plane, 10))
	lease, err := leases.Create(b.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "leader"}}, metav1.CreateOptions{})
	testenv.Must(b, err)
	_, listen := s.startCollector(b, plane.Kubeconfig)
	awaitSealed(b, s.js)
	before := s.state(b).Bytes
	for end := time.Now().Add(window); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		lease, err = leases.Update(b.Context(), lease, metav1.UpdateOptions{})
		testenv.Must(b, err)
	}
	stream, err := s.js.Stream(b.Context(), log.Stream())
	testenv.Must(b, err)
	last, err := stream.GetLastMsgForSubject(b.Context(), log.Cursor(deployments, ""))
	testenv.Must(b, err)
	cursorBytes := float64((&nats.Msg{Subject: last.Subject, Header: last.Header, Data: last.Data}).Size())
	perDay := float64(s.state(b).Bytes-before)*(24*time.Hour).Seconds()/window.Seconds() + 24*metric(b, listen, "decklog_collector_watches")*cursorBytes
	report(b, map[string]float64{"MB/day": perDay / 1e6})
}
