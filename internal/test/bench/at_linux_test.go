package bench

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// BenchmarkKubectlAt times `kubectl get pods` on an API server that has 1,000 Pods, and through `decklog at`
// for the same Pods in the middle of the long log. The second includes starting decklog and kubectl's discovery.
func BenchmarkKubectlAt(b *testing.B) {
	plane := testenv.NewControlPlane(b, testenv.Options{})
	x := indexed{server: testenv.NewNATS(b), folder: b.TempDir()}
	x.startIndex(b)
	log := writeCollectedLog(b, x.server, plane)
	x.awaitIndex(b, 1)
	var moment history.Moment
	for r, err := range log.Records(b.Context(), history.Scan{Filter: longLog.All(), From: uint64(*logRecords / 2)}) {
		testenv.Must(b, err)
		moment.Time = r.Time
		break
	}
	createPods(b, plane, log, moment)

	kubectl, home := []string{testenv.Tool(b, "kubectl"), "get", "pods", "-n", "ns1"}, testenv.Home(b)
	at := append([]string{testenv.PlainBinary(b), "at", moment.String(), "--strict", "--nats-url", x.server.URL, "--"}, kubectl...)
	measure := func(words []string, env ...string) time.Duration {
		began := time.Now()
		process := testenv.Start(b, words[0], words[1:], append(env, home...)...)
		if process.Wait() != 0 || strings.Count(process.Stdout(), "Running") != 1000 {
			b.Fatal(process.Stderr())
		}
		return time.Since(began)
	}
	const runs = 21
	var live, past []time.Duration
	for b.Loop() {
		for range runs {
			live, past = append(live, measure(kubectl, "KUBECONFIG="+plane.Kubeconfig)), append(past, measure(at))
		}
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(live), "live-ms")
	b.ReportMetric(median(past), "at-ms")
	b.ReportMetric(median(past)/median(live), "at/live")
}

// writeCollectedLog puts around the generator's records the notes that a collector of this cluster would write.
func writeCollectedLog(b *testing.B, server *testenv.NATS, plane *testenv.ControlPlane) *history.Log {
	js := server.Connect(b)
	w := testlog.New(b, js, string(longLog))
	lists, err := plane.Client.Discovery().ServerPreferredResources()
	testenv.Must(b, err)
	var kinds []string
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			if (resource.Namespaced || resource.Name == "namespaces") && slices.Contains(resource.Verbs, "watch") {
				kind := subjects.Kind{Group: version.Group, Resource: resource.Name}
				w.Cover(record.Coverage{Kind: kind, Version: version.Version, KindName: resource.Kind, State: record.Covered})
				kinds = append(kinds, kind.String())
			}
		}
	}
	for _, namespace := range strings.Fields("jobs page ns0 ns1 ns2 ns3 ns4 ns5") {
		w.Start(namespace)
	}
	log := &history.Log{Source: history.Stream{JetStream: js, Cluster: string(longLog)}}
	info, err := log.Source.Info(b.Context())
	testenv.Must(b, err)
	(&generator{b: b, js: js, random: rand.New(rand.NewPCG(1, 1)), sequence: info.Last}).fill(*logRecords)
	w.Now = time.Now()
	w.Cursor(kinds...)
	w.Now = time.Now()
	w.Stop()
	return log
}

func createPods(b *testing.B, plane *testenv.ControlPlane, log *history.Log, moment history.Moment) {
	entries, err := log.State(b.Context(), history.Query{Namespace: "ns1", Kinds: []subjects.Kind{{Resource: "pods"}}}, moment)
	testenv.Must(b, err)
	plane.Kubectl(b, "", "create", "namespace", "ns1")
	plane.Kubectl(b, "", "create", "serviceaccount", "default", "-n", "ns1")
	pods := plane.Client.CoreV1().Pods("ns1")
	for _, entry := range entries {
		var recorded corev1.Pod
		testenv.Must(b, json.Unmarshal(entry.Data, &recorded))
		recorded.ResourceVersion, recorded.OwnerReferences[0].UID = "", "uid"
		pod, err := pods.Create(b.Context(), &recorded, metav1.CreateOptions{})
		testenv.Must(b, err)
		pod.Status.Phase, pod.Status.Conditions = recorded.Status.Phase, recorded.Status.Conditions
		pod.Status.ContainerStatuses = recorded.Status.ContainerStatuses
		_, err = pods.UpdateStatus(b.Context(), pod, metav1.UpdateOptions{})
		testenv.Must(b, err)
	}
}
